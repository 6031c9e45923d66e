"""What an HTML body shows, and the ways in which senders hide text and links."""

import pytest
from mail.building import hosts, html, multipart, part

from baitless.mail.limits import MAX_TREE_TAGS
from baitless.mail.reader import read_message

STREAMED = "<wbr>" * (MAX_TREE_TAGS + 1)

HIDING_STYLES = [
    "display:none", "DISPLAY : NONE ! IMPORTANT;display:block", "/*x*/display:none",
    r"d\69splay:n\one", "visibility:hidden", "visibility:collapse", "opacity:0", "opacity:.01", "opacity:0%",
    "font-size:0", "font-size:1px", "font-size:0.05em", "font-size:1pt", "font-size:2%", "font:0/0 a",
    "color:#FFF", "color:#fffffe", "color:white", "color:snow", "color:rgb(254 254 254)", "color:hsl(0,0%,100%)",
    "color:transparent", "color:rgba(0,0,0,0)", "color:#00000000", "color:navy;background:#000080",
    "background-color:black", "color:red;background-color:currentcolor", "-webkit-text-fill-color:transparent",
    "max-height:0;overflow:hidden", "width:0;overflow-x:hidden", "height:1px;overflow:auto",
    "position:absolute;left:-9999px", "position:fixed;top:-100em", "text-indent:-9999px", "margin-left:-5000px",
    "position:absolute;clip:rect(0,0,0,0)", "clip-path:inset(100%)", "transform:scale(0)", "filter:opacity(0)",
    "--none:none;display:var(--none)", "color:var(--unset,white)", "content-visibility:hidden", "color:hwb(0 100% 0%)",
    "color:hsl(1turn 0% 100%)", "background:none repeat black", "color:red;background:currentcolor",
]  # fmt: skip
SHOWING_STYLES = [
    "display:none;display:block", "opacity:0.9", "font-size:9px", "font-size:0.8em", "font:12px/0 Arial", "color:#ccc",
    "color:#fff;background:#123", "color:#fff;background:url(a;b.png)", "color:#fff;text-shadow:0 0 2px #000",
    "color:#fff;background-image:linear-gradient(red,blue)", "max-height:0", "overflow:hidden", "line-height:0",
    "height:0;min-height:20px;overflow:hidden", "left:-9999px", "margin-left:-20px", "mso-hide:all", "color:nonsense",
    "font-family:'a;display:none;'", "x-display:none", "font-size:-1px", "background-color:rgba(0,0,0,0)",
    "color:color()", "color:lab(0 0 0)", "color:hsl(1e999 50% 20%)", "color:white 1", "background-color:black 1",
]  # fmt: skip


@pytest.mark.parametrize("style", HIDING_STYLES)
def test_styles_that_hide(style):
    message = html(f'<p>Shown</p><div style="{style}">out <b>of</b> sight</div>')
    assert (message.text, message.hidden_text) == ("Shown", "out of sight")


@pytest.mark.parametrize("style", SHOWING_STYLES)
def test_styles_that_only_seem_to_hide(style):
    message = html(f'<div style="{style}">in <b>plain</b> sight</div>')
    assert (message.text, message.hidden_text) == ("in plain sight", "")


FOLDED = [
    "<details>{}</details>", "<details><summary></summary><summary>{}</summary></details>", "<div popover>{}</div>",
    '<details style="height:900px;overflow:auto">{}</details>', "<details><details open>{}</details></details>",
    '<div style="height:3px;overflow:auto">{}</div>', '<div style="max-width:4px;overflow-x:scroll">{}</div>',
    '<p style="font-size:3px">{}</p>', '<p style="font-size:4pt">{}</p>', '<p style="zoom:.2">{}</p>',
    '<p style="transform:scale(1,.2)">{}</p>', '<div style="opacity:.3"><p style="opacity:.3">{}</p></div>',
    '<p style="position:absolute;left:-800px">{}</p>', "<small>" * 20 + "{}" + "</small>" * 20, "<video>{}</video>",
]  # fmt: skip


@pytest.mark.parametrize("around", FOLDED)
def test_text_that_takes_effort_to_read_is_hidden_but_kept_with_its_links(around):
    message = html("<p>Shown</p>" + around.format('out of <a href="https://a.example/">sight</a>') + "<p>Bye</p>")
    assert (message.text, message.hidden_text) == ("Shown\nBye", "out of sight")
    assert message.fuller_texts == ("Shown\nout of sight\nBye",)
    assert hosts(message) == ["a.example"]


def test_a_scroll_box_shows_what_fits():
    message = html(f'<div style="height:20px;width:160px;overflow:auto">{"word " * 500}</div><p>Bye</p>')
    assert message.text == "word word word word\nBye"
    assert message.fuller_texts[0].count("word") == 500


def test_tiny_filler_is_kept_apart_from_what_a_click_shows():
    message = html('<p style="font-size:4px">tiny</p><details><summary>Open</summary>folded</details>')
    assert (message.text, *message.fuller_texts) == ("Open", "Open\nfolded", "tiny\nOpen\nfolded")


PAGES = [
    ('<div style="visibility:hidden">no<p style="visibility:visible">yes</p></div>', "yes"),
    ('<div style="display:none">no<p style="display:block">no</p></div>yes', "yes"),
    ('<div style="font-size:0"><font size=2>yes</font><span style="font-size:200%">no</span></div>', "yes"),
    ('<div style="font-size:0"><span style="font-size:1rem">yes</span></div>', "yes"),
    ('<body bgcolor=000000 text=white>yes<font color="black">no</font>', "yes"),
    ('<table background="a.png"><tr><td style="color:#fff">yes</td></tr></table>', "yes"),
    ('<table><tr><td style="height:0;overflow:hidden">yes</td></tr></table>', "yes"),
    ('<span style="max-height:0;overflow:hidden">yes</span>', "yes"),
    ('<p style="color:#fff">no<a href="https://example.org">yes</a></p>', "yes"),
    ("<p hidden>no</p><template>no</template><script>no</script><dialog>no</dialog><noscript>yes</noscript>", "yes"),
    ('Pay<span style="font-size:0">zzz</span>Pal Ba<i style="display:none">x</i>nk', "PayPal Bank"),
    ('one<font color="white">x</font>two', "one two"),
    ('<bdo dir="rtl">drowssap</bdo> \u202eknab\u202c', "password bank"),
    ("<pre>one\ntwo</pre>three\nfour<br>five", "one\ntwo\nthree four\nfive"),
    ("<style>#a,.b{display:none}</style><p id=a>no<p class='c B'>no<p class=c>yes", "yes"),
    ("<style>.a{display:none}</style><p class=a style='display:block'>yes</p>", "yes"),
    ("<style>.a{display:none!important}</style><p class=a style='display:block'>no</p>yes", "yes"),
    ("<style>#a{display:block}.a{display:none}</style><p id=a class=a>yes</p>", "yes"),
    ("<style>.a span{font-size:0}</style><p class=a><b><span>no</span></b></p><span>yes</span>", "yes"),
    ("<style>.a>span{font-size:0}</style><p class=a><span>no</span><b><span>yes</span></b></p>", "yes"),
    ("<style>i+b,u~s{display:none}</style><i>y</i><b>no</b><u>e</u><b>s</b><s>no</s>", "yes"),
    ("<style>b:nth-child(even){display:none}</style><p><b>y</b><b>no</b><b>es</b><b>no</b></p>", "yes"),
    ("<style>[data-x^=h]{display:none} p:hover{display:none}</style><p data-x=hi>no</p><p>yes</p>", "yes"),
    ("<style>@media screen{.a{display:none}}@media print{.b{display:none}}</style><p class=a>no<p class=b>yes", "yes"),
    ("<style>@media(min-width:600px){.a{display:none}}</style><p class=a>no</p>yes", "yes"),
    ("<style>@media (prefers-color-scheme:dark){p{color:#fff}}</style><p>yes</p>", "yes"),
    (r"<style>.sm\:x,\\{display:none}</style><p class=sm:x>no</p>yes", "yes"),
    ("<style>p{display:none}p:last-child{display:block}b:only-child{opacity:0}</style><b>y</b><p>es</p>", "y\nes"),
    ("<style>[id],[x=a]{display:none}</style><b x=b>y</b><b x=a>no</b><b lang>es</b><b id>no</b>", "yes"),
    ("<font color=black>y</font><font color=white>no</font><b title>es</b><b hidden>no</b>", "y es"),
    ("<style>td{display:inline}</style><table><tr><td>y</td><td>es</td>\n<td>sir</td></tr></table>", "yes sir"),
    ("<p style='--a:none!important;display:var(--a)'>no</p>yes", "yes"),
    ("<style type=text/x>p{display:none}</style><p>yes</p>", "yes"),
    ("<style media=print>p{display:none}</style><p>yes</p>", "yes"),
    ("<p class=a>no</p>yes<style><!-- @import 'x'; /* } */ .a{color:white} --></style>", "yes"),
    ('<a href="https://example.org"><img src=a.png alt="Open the invoice"></a>', "Open the invoice"),
    ("<!--[if mso]><p>Only Outlook draws this</p><![endif]-->", "Only Outlook draws this"),
    ("<!--[if !mso]><!--><p>yes</p><!--<![endif]-->", "yes"),
    ("<details open><summary>yes</summary></details>", "yes"),
    ("<details>no<summary>yes</summary>no</details>", "yes"),
    ("<details>yes</details>", "yes"),
    ('<div style="height:40px;overflow:hidden;font-size:0"><p style="font-size:14px">yes</p></div>', "yes"),
]


@pytest.mark.parametrize(("source", "text"), PAGES)
def test_visible_text(source, text):
    assert html(source).text == text


def test_the_streaming_parser_reads_what_the_tree_does():
    source = "".join(f"<div>{page}</div>" for page, _ in PAGES[:4] + PAGES[5:14]) + "&pound;4 &#x41;&#0000066;"
    assert html(source + STREAMED) == html(source)
    assert html(PAGES[18][0] + STREAMED).text == "yes"


@pytest.mark.parametrize(
    "padding",
    [
        '<a href="https://famous.example/" style="display:none">Home</a>',
        '<a href="https://famous.example/" style="color:#fff">Home</a>',
        '<a href="https://famous.example/"></a>',
        '<a href="https://famous.example/">&nbsp;&#8203;</a>',
        '<a href="https://famous.example/"><img src=a.png width=1 height=1></a>',
        '<div hidden><a href="https://famous.example/"><img src=a.png></a></div>',
        '<form action="https://famous.example/" hidden></form>',
    ],
)
def test_hidden_links_are_noted_and_not_counted(padding):
    message = html(f'<a href="https://real.example/">Sign in</a>{padding}')
    assert hosts(message) == ["real.example"]
    assert message.notes == ("links that the recipient cannot see were left out: famous.example",)


@pytest.mark.parametrize(
    "source",
    [
        '<a href="https://real.example/"><img src=a.png></a>',
        '<a href="https://real.example/"><input type=image src=a.png></a>',
        '<a href="https://real.example/"><div style="background:url(a.png);text-indent:-9999px"></div></a>',
        '<a href="https://real.example/" style="display:block;height:300px"></a>',
        '<base href="https://real.example/a/"><a href="login">Go</a>',
        '<form action="https://real.example/"><input type=submit value=Go></form>',
        '<button formaction="https://real.example/">Go</button>',
        "<meta http-equiv=Refresh content=\"0; URL='https://real.example/'\">",
        '<svg><a xlink:href="https://real.example/"><text>Go</text></a></svg>',
        '<p>Hello</p><!--[if mso]><v:roundrect href="https://real.example/">Go</v:roundrect><![endif]-->',
        "<p>Go to https://real.<b>example</b>/x now</p><p hidden>https://famous.example/</p>",
        '<a href="https://real.example/">https://famous.example/</a><img src="https://cdn.example/a.png">',
    ],
)
def test_links_that_can_be_followed(source):
    assert hosts(html(source)) == ["real.example"]


def test_a_form_and_its_password_field():
    message = html('<form action="//a.example/in"><input type=PASSWORD placeholder="Your password"></form>')
    assert (message.has_password_form, message.text, message.links[0].origin) == (True, "Your password", "form")


def test_an_empty_html_alternative_gives_way_to_the_plain_one():
    assert read_message(multipart(part("Plain."), part("<p> </p>", "text/html"), kind="alternative")).text == "Plain."


def test_other_versions_are_neither_body_nor_attachment():
    parts = part("<p>Page</p>", "text/html"), part("<p>Watch</p>", "text/watch-html")
    message = read_message(multipart(*parts, kind="alternative"))
    assert (message.text, message.attachments) == ("Page", ())


def test_links_of_an_alternative_that_is_not_shown_do_not_count():
    raw = multipart(part("<p>Hello</p>", "text/html"), part("https://famous.example/"), kind="alternative")
    assert (read_message(raw).text, read_message(raw).links) == ("Hello", ())
