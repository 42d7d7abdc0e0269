// Of a chosen folder, sends only the job files, with their paths. It may be a whole repository.
"use strict";

document.querySelector("[webkitdirectory]").addEventListener("change", ({ target: input }) => {
  const { wanted, hidden, most } = input.dataset;
  const kept = new DataTransfer();
  for (const file of input.files) {
    const path = file.webkitRelativePath.replace(/^[^/]*\//, "");
    if (RegExp(wanted, "i").test(path) && !RegExp(hidden).test(path)) kept.items.add(file);
  }
  input.files = kept.files;
  const paths = [...input.files].map((file) => file.webkitRelativePath);
  input.form.elements.paths.value = JSON.stringify(paths);
  const tooMany = `It has ${most} job files or more: use tickwell apply.`;
  input.setCustomValidity(paths.length < most ? "" : tooMany);
});
