"""Small sites, one for each way in which a page names a URL. Each gets a folder, and starts at its `index.html`.

A file called `alt...` is one that a browser may leave out and a crawl must not, such as another size of an image.
One called `no...` is loaded by neither. Files that are not given here are empty.
"""

from tests.support.web import Reply


def typed(content_type, body):
    return Reply(body=body, headers={"Content-Type": content_type})


SVG = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink">{}</svg>'

SITES = {
    "src": """<img src=a.png><image src=b.png><input type=image src=c.png><script src=d.js></script>
        <audio src=e.mp3 preload=auto></audio><video poster=f.png preload=auto><source src=g.mp4>
        <track default src=h.vtt></video><video src=i.mp4 preload=auto></video><embed src=j.svg>
        <object data=k.svg></object><script nomodule src=alt.js></script><img src=""><script src=" "></script>""",
    "srcset": """<img srcset="a,b.png 1x,alt1.png 2x"><img src=alt2.png srcset="c(1,2).png 9w" sizes=9px>
        <img srcset="alt3.png (x,no.png),d.png"><picture><source media="(max-width:1px)" srcset=alt4.png>
        <source srcset=" e.png, alt5.png 3x"><img src=alt6.png></picture>""",
    "link": """<link rel=stylesheet href=a.css><link rel="Alternate StyleSheet" title=x href=b.css>
        <link rel=preload as=image imagesrcset="c.png 1x, alt1.png 2x"><link rel=preload as=script href=d.js>
        <link rel=modulepreload href=e.js><link rel=prefetch href=f.js><link rel=icon href=alt2.png>
        <link rel=manifest href=alt3.json><link rel=preconnect href=no1><link rel=dns-prefetch href=no2>
        <link rel=canonical href=no3><link rel=next href=no4>""",
    "link_header": {"index.html": Reply(headers={"Link": "<a.css>; rel=preload; as=style, <no>; rel=next"})},
    "not_loaded": """<a href=no1 ping=no2>a</a><map><area href=no3></map><blockquote cite=no4></blockquote>
        <q cite=no5></q>
        <ins cite=no6></ins><del cite=no7></del><form action=no8><button formaction=no9></button></form>
        <p itemscope itemid=no10 itemtype=no11 itemprop=no12><img longdesc=no13 usemap=no14 src=a.png>
        <div background=no15 src=no16 title="<img src=no17>" data-x='"><img src="no18">'></div>
        <!--[if IE]><script src=no19></script><![endif]--><!--[if !IE]><!--><img src=b.png><!--<![endif]-->
        <textarea><img src=no20></textarea><script>"<img src=no21>"</script><iframe><img src=no22></iframe>""",
    "inert": """<noscript><img src=alt1.png><!-- </noscript><img src=a.png><template><img src=alt2.png></template>
        <div><template shadowrootmode=open><img src=b.png><style>:host { background: url(c.png) }</style></template>""",
    "background": """<body background=a.png><table background=b.png><colgroup background=alt1.png>
        <col background=alt2.png>
        <thead background=c.png><tr background=d.png><th background=e.png>x<tbody background=f.png>
        <tr><td background=g.png>x<tfoot background=h.png><tr><td>x</table>""",
    "style": {
        "index.html": """<style><!-- @import "a.css"; @import url(sub/b.css) layer(x); --></style>
            <p style="background: image-set('c.png' 1x, 'alt1.png' 2x)">x<p STYLE='background:URL( "d\\20 e.png" )'>x
            <link rel=stylesheet href=plain.css><link rel=stylesheet href="sheet?v=1,2">""",
        "a.css": '@font-face { font-family: f; src: url(f.woff2) format("woff2"), url(alt2.ttf) } p { font-family: f }',
        "sub/b.css": "/* url(no.png) */ @import'../g.css'; body { background: url(h.png) }",
        "plain.css": typed("text/plain", "html { background: url(i.png) }"),
        "sheet?v=1,2": typed("text/css", "p::after { content: url(j.png) }"),
    },
    "svg": {
        "index.html": """<svg><image href=a.png /><image xlink:href=b.png /><use href=c.svg#x /><use href=#no />
            <script href=d.js></script><filter id=f><feImage href=e.png /></filter>
            <rect width=9 height=9 filter="url(#f)"/>
            <rect width="9" height="9" fill="url(f.svg#p)" mask="url(g.svg#m)"/></svg>
            <object data=drawing.svg></object>""",
        "drawing.svg": SVG.format('<style>@import "h.css";</style><image xlink:href="i.png"/>'),
    },
    "modules": {
        "index.html": """<script type=importmap>{"imports": {"lib": "./lib.js", "all/": "./no/"}}</script>
            <script type=module>import "./a.js"; import * as lib from 'lib'</script>
            <script type=module src=b.js></script>""",
        "b.js": '/* import "./no1.js" */ import{}from"./sub/c.js";export * from "./d.js"\nlet x = `import "./no2.js"`',
        "sub/c.js": '// a note\nimport {\n} from "../e.js"',
    },
    "srcdoc": """<iframe src=no.html srcdoc="<img src=a.png><link rel=stylesheet href='b.css?x&amp;amp;y'>
        <iframe srcdoc='<img src=c.png>'></iframe>"></iframe>
        <iframe srcdoc="<meta http-equiv=refresh content='0;url=e.html'>"></iframe><img src=f.png>""",
    "frames": {
        "index.html": "<frameset cols=*,*><frame src=menu.html><frame src=inner.html></frameset>",
        "menu.html": "<img src=a.png><a href=no.html>x</a><iframe src=moved.html></iframe>",
        "inner.html": "<frameset><frame src=b.html></frameset>",
        "moved.html": "<meta http-equiv=refresh content='0;url=c.html'>",
        "c.html": "<img src=d.png>",
    },
    "base": "<base target=x><base href=sub/><base href=no/><img src=a.png><iframe srcdoc='<img src=b.png>'></iframe>",
    "spelling": """<IMG SRC = ' a.png '><img/src="b c.png"src=no1><img src="d&#x2e;png?x&copy=1&amp;y&para"><img src="e
.png"><img src=sub\\f.png><img src=sub/../é.png?é><img alt=">" src=g.png><img src=h.png#x><img src="data:,no2">""",
    "refresh": {
        "index.html": """<noscript><img src=""></noscript><meta name=robots content=noindex,nofollow>
            <base href=sub/><META CONTENT="0;URL='../../refresh/sub/a.html'" HTTP-EQUIV=Refresh>""",
        "sub/a.html": "<img src=b.png><noscript><meta http-equiv=refresh content='0;url=no.html'></noscript>",
    },
    "shortener": """<noscript><meta http-equiv=refresh content="0;url=./a.html"></noscript>
        <script>location.replace(".\\/a.html")</script>""",
    "short_redirect": {
        "index.html": Reply(301, "x", {"Location": "a.html", "Content-Length": 99, "Connection": "close"}),
        "a.html": Reply(302, "no gzip", {"Location": "b.html", "Content-Encoding": "gzip"}),
        "b.html": Reply(307, "", {"Location": "c.html", "Content-Length": 2**40, "Connection": "close"}),
    },
}
