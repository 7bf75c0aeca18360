"""Builds HTML and SVG so that plain strings, the user's among them, are always escaped."""

from html import escape


class Markup(str):
    """Text that is already safe to put in a page."""


def element(name: str, *children: object, **attributes: object) -> Markup:
    """An underscore in an attribute's name is a hyphen, and one at its end is dropped (`class_`)."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    content = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{name}{written}>{content}</{name}>")
