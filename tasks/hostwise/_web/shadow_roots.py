"""Puts a document's shadow roots where a browser shows them. Servers and the render stage write them as <template>."""

from selectolax.lexbor import LexborNode

SHADOW_ROOTS = 'template:is([shadowrootmode="open" i], [shadowrootmode="closed" i])'
# The DOM standard's "valid shadow host name". A custom element is one too.
_HOSTS = frozenset(
    {"article", "aside", "blockquote", "body", "div", "footer", "header", "main", "nav", "p", "section", "span"}
    | {"h1", "h2", "h3", "h4", "h5", "h6"}
)
_DATA = frozenset({"script", "template", "meta", "link"})  # never shown, but handlers select them


def flatten(root: LexborNode) -> bool:
    """Give each host its shadow root's content, with its own children in the slots. Return whether there was any."""
    waiting, hosts, slots = root.css(SHADOW_ROOTS)[::-1], set[int](), list[LexborNode]()
    while waiting:
        template = waiting.pop()
        host = template.parent
        if host is None or host.mem_id in hosts or not (host.tag in _HOSTS or "-" in (host.tag or "")):
            continue
        hosts.add(host.mem_id)
        content = template.template_fragments()[0]
        template.decompose(recursive=False)
        waiting += content.css(SHADOW_ROOTS)[::-1]
        for style in content.css("style"):  # its rules are for this shadow root alone
            style.decompose(recursive=False)
        slots += (own_slots := content.css("slot"))
        _assign(host, own_slots)
        for child in _children(content):
            host.insert_child(child, move=True)
    # Last, because a slot can itself be assigned to a slot.
    for slot in slots:
        if slot.attributes.keys() <= {"name", "slot", "id", "class", "part"}:
            slot.unwrap(delete_empty=True)
    return bool(hosts)


def _assign(host: LexborNode, slots: list[LexborNode]) -> None:
    """A child goes to the first slot of its name, in place of the slot's fallback. Without a slot it is not shown."""
    named = {slot.attributes.get("name") or "": slot for slot in reversed(slots)}
    filled = set()
    for child in _children(host):
        name = (child.attributes.get("slot") or "") if child.is_element_node else ""
        if name in named and not child.is_comment_node:
            if name not in filled:
                filled.add(name)
                for fallback in _children(named[name]):
                    fallback.decompose(recursive=False)
            named[name].insert_child(child, move=True)
        elif child.tag not in _DATA:
            child.decompose(recursive=False)


def _children(parent: LexborNode) -> list[LexborNode]:
    return list(parent.iter(include_text=True))
