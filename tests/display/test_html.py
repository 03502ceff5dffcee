from matplotlib.figure import Figure

from skda._display.html import Paragraph, Plot, render_fragment, render_page
from skda._display.markup import Section


def test_render_page_escapes_every_value():
    text = '<script>"{{ 1 }}'
    blocks = [Section(text, [[text], [text]], [text]), Paragraph(text), Plot(Figure(), text)]
    page = render_page(text, blocks, footer=text)
    assert "<script" not in page
    assert page.count("&lt;script&gt;&#34;{{ 1 }}") == 9


def test_render_fragment_sets_best_cells_in_bold():
    section = Section("title", [["a", "b"], ["1", "2"], ["3", "4"]], best={(2, 1)})
    html = render_fragment([section])
    assert "<tr><td>1</td><td>2</td></tr>" in html
    assert "<tr><td>3</td><td><b>4</b></td></tr>" in html
