"""Loads templates without their indentation, which every row of every refresh would repeat."""

import re

from django.template import Origin
from django.template.loaders import filesystem

INDENTATION = re.compile(r"^ +", re.MULTILINE)


class UnindentingLoader(filesystem.Loader):
    """Line breaks stay, so a page looks the same and an error names the right line.

    Text written inside a template's `<pre>` loses its indentation too. A variable's does not.
    """

    def get_contents(self, origin: Origin) -> str:
        return INDENTATION.sub("", super().get_contents(origin))
