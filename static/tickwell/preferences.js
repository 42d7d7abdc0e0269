// Runs before the first paint: the chosen theme, and the zone in which the server writes times.
document.documentElement.dataset.theme = localStorage.getItem("tickwell-theme") ?? "";
{
  const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.cookie = `tickwell_zone=${zone}; path=/; max-age=31536000; samesite=lax`;
}
