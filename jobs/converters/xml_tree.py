"""XML as elements that know their lines. With no DOCTYPE, nothing can be expanded or fetched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO, StringIO
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DTDForbidden, sax

from jobs.exceptions import Refusal

DEEPEST_XML = 40


class HasDoctype(Refusal):
    def __init__(self, root: str) -> None:
        super().__init__("The XML has a DOCTYPE, which is not read for safety. Remove it.")
        self.root = root


@dataclass
class Element:
    """It remembers being asked for, so that what nobody read can be reported."""

    tag: str
    line: int
    pieces: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)
    was_read: bool = False

    @property
    def place(self) -> str:
        return f"line {self.line}"

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        """Its children with these tags, or with any."""
        found = [child for child in self.children if not tags or child.tag in tags]
        for child in found:
            child.was_read = True
        return found

    def get(self, *tags: str) -> str:
        """The text of its first such child, or nothing."""
        if not (first := next((child for child in self.children if child.tag in tags), None)):
            return ""
        first.was_read = True
        return first.text

    def skip(self) -> None:
        for child in self.all():
            child.skip()

    def unread(self) -> Iterator["Element"]:
        for child in self.children:
            yield from child.unread() if child.was_read else [child]


class _Builder(ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("", 0)]

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        line = self._locator.getLineNumber()  # type: ignore[attr-defined]
        if len(self.open) > DEEPEST_XML:
            raise Refusal(f"line {line}: the XML is nested more than {DEEPEST_XML} deep")
        self.open[-1].children.append(element := Element(name.rpartition(":")[2], line))
        self.open.append(element)

    def endElement(self, name: str) -> None:  # noqa: N802
        self.open.pop()

    def characters(self, content: str) -> None:
        self.open[-1].pieces.append(content)


def parse(content: bytes | str) -> Element:
    """Its root. Namespaces are ignored."""
    builder = _Builder()
    stream = BytesIO(content) if isinstance(content, bytes) else StringIO(content)
    try:
        sax.parse(stream, builder, forbid_dtd=True)
    except DTDForbidden as error:
        raise HasDoctype(error.name) from None
    except SAXParseException as error:
        raise Refusal(f"line {error.getLineNumber()}: bad XML: {error.getMessage()}") from None
    except (LookupError, ValueError) as error:
        raise Refusal(f"The XML can't be decoded: {error}. Save it as UTF-8.") from None
    return builder.open[0].children[0]
