"""The JavaScript that the stage runs in a page."""

# Before the page's own scripts. A closed shadow root is shown like any other, but could not be read.
OPEN_SHADOW_ROOTS = """{
    const attach = Element.prototype.attachShadow;
    Element.prototype.attachShadow = function (options) { return attach.call(this, {...options, mode: "open"}); };
}"""

IS_PARSED = """() => document.readyState != "loading" """
IS_LOADED = """() => document.readyState == "complete" """

# A screen at a time, so that whatever loads when it comes into view does. True if the page moved.
SCROLL_TO_END = """async () => {
    const start = scrollY, end = document.documentElement.scrollHeight;
    for (let top = start; top < end; top += innerHeight) {
        scrollTo({top: top + innerHeight, behavior: "instant"});
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    }
    return scrollY > start;
}"""

# Gives the index of the match to click and whether something covers it, or null. One that nothing covers comes first,
# so a consent dialog goes before the page behind it. Then comes the one that has had the fewest clicks.
CHOOSE_BUTTON = """matches => {
    const clicks = window[Symbol.for("hostwise.clicks")] ??= new WeakMap(), count = one => clicks.get(one) ?? 0;
    const isUsable = one => one.checkVisibility({visibilityProperty: true})
        && !one.matches(":disabled, [aria-disabled=true]");
    const isOnTop = one => {
        one.scrollIntoView({block: "center", behavior: "instant"});
        const {x, y, width, height} = one.getBoundingClientRect();
        return one.contains(one.getRootNode().elementFromPoint(x + width / 2, y + height / 2));
    };
    const usable = matches.filter(isUsable).sort((one, other) => count(one) - count(other));
    const onTop = usable.slice(0, 50).find(isOnTop), chosen = onTop ?? usable[0];
    if (!chosen) return null;
    clicks.set(chosen, count(chosen) + 1);
    return [matches.indexOf(chosen), !onTop];
}"""

# The document as HTML, or null if it is too long. Shadow roots are written as <template> elements. What only the
# browser knows is put into attributes first: what style sheets hide, set apart or add, what fields hold, and
# what the frames of its own origin show.
SERIALIZE = r"""({longest, blocks, neverShown, names}) => {
    if (!document.documentElement) return "";
    const shadowRoots = [], notes = [], frames = [];
    const isBlock = new Set(blocks), isNeverShown = new Set(neverShown);
    const hiding = "[hidden], [popover], dialog, [style*=display], [style*=visibility]";
    const isInvisible = element => getComputedStyle(element).visibility != "visible";
    const displayOf = element => {
        const {display, visibility} = getComputedStyle(element);
        if (display == "none") return "none";
        if (visibility != "visible" && [...element.querySelectorAll("*")].every(isInvisible)) return "none";
        return /^(inline|contents|ruby|math|table-(cell|column|.*group))/.test(display) ? "inline" : "block";
    };
    const added = (element, side) => {
        const style = getComputedStyle(element, side), text = /^"([^"\\]*)"/.exec(style.content)?.[1];
        const isShown = text && style.display != "none" && style.visibility == "visible" && style.opacity != "0";
        return isShown && /[\p{L}\p{N}\p{Sc}]/u.test(text) && !/icon|symbol/i.test(style.fontFamily) ? text : null;
    };
    const survey = (parent, isShown) => {
        // A form's field hides the form's own property of that name, and some are called `children` or `matches`.
        for (let element = parent.firstElementChild; element; element = element.nextElementSibling) {
            const tag = element.localName, isHtml = element.namespaceURI == "http://www.w3.org/1999/xhtml";
            const display = isShown && tag != "head" && !isNeverShown.has(tag) ? displayOf(element) : null;
            const isInside = display != null && display != "none";
            const isUnusual = display != (isBlock.has(tag) ? "block" : "inline") && (isHtml || !isInside);
            const seemsHidden = Element.prototype.matches.call(element, hiding);
            if (display && (isUnusual || seemsHidden) && tag != "body" && element.type != "hidden")
                notes.push([element, names.display, display]);
            if (isInside && isHtml) {
                notes.push([element, names.before, added(element, "::before")]);
                notes.push([element, names.after, added(element, "::after")]);
                const isField = tag == "input" && /^(text|number|search)$/.test(element.type);
                if (isField && element.value != element.defaultValue) notes.push([element, "value", element.value]);
                const framed = /^i?frame$/.test(tag) && element.offsetHeight > 1 && element.contentDocument;
                if (framed?.body) frames.push([element, framed]);
            }
            if (element.shadowRoot) {
                shadowRoots.push(element.shadowRoot);
                survey(element.shadowRoot, isInside);
            }
            survey(element, isInside && tag != "select");
        }
    };
    const serialize = (page, depth) => {
        const root = page.documentElement;
        survey(root, true);
        for (const [frame, framed] of frames.splice(0)) {
            if (depth == 3) break;
            for (const link of framed.links) link.href = link.href;  // it will be read under another base
            const html = serialize(framed, depth + 1);
            if (html.length < longest / 32) frame.setAttribute(names.frame, html);
        }
        for (const [element, name, value] of notes.splice(0)) if (value != null) element.setAttribute(name, value);
        const doctype = page.doctype ? new XMLSerializer().serializeToString(page.doctype) : "";
        const opening = root.cloneNode().outerHTML.replace(/<\/[^<]*$/, "");
        return `${doctype}${opening}${root.getHTML({shadowRoots})}</${root.localName}>`;
    };
    const html = serialize(document, 0);
    return html.length > longest ? null : html.toWellFormed();
}"""
