"""Tests that figures, which cellrun draws with less work, have the same pixels as in ipykernel."""

import base64
import io

import pytest
from PIL import Image

pytestmark = pytest.mark.release_only

SETUP = """
import matplotlib.pyplot as plt, numpy as np, pandas as pd, seaborn as sns
from matplotlib import ticker
x = np.linspace(1, 9, 50)
frame = pd.DataFrame({"x": x, "y": np.sin(x), "kind": list("ab") * 25})
"""
FIGURES = {
    "line": "plt.plot(x, np.sin(x), label='sine'); plt.legend(); plt.title('A')",
    "bars": "plt.bar(['a long name', 'b'], [1e9, 3e9]); plt.xticks(rotation=60); plt.title('A')",
    "seaborn grid": "sns.relplot(frame, x='x', y='y', col='kind', hue='kind', height=2)",
    "shared and aligned axes": """
figure, axes = plt.subplots(2, 2, sharex=True, layout='constrained', figsize=(4, 3))
for n, each in enumerate(axes.flat): each.plot(x, x ** (n * 2)); each.set_ylabel('y')
figure.align_labels()""",
    "colour bar and fixed aspect": """
plt.colorbar(plt.imshow(np.outer(x, x) * 1e7)); plt.tight_layout()""",
    "limits that the aspect changes": "plt.plot(x, x * 9); plt.axis('equal'); plt.tight_layout()",
    "twin, secondary and inset axes": """
axes = plt.gca(); axes.semilogy(x, x); axes.twinx().plot(x, -x)
axes.secondary_xaxis('top', functions=(np.exp2, np.log2)); axes.set_title('A')
axes.inset_axes([0.5, 0.5, 0.4, 0.4]).plot(x)""",
    "spines at zero": """
axes = plt.gca(); axes.plot(x - 5, np.sin(x)); axes.set_ylabel('y')
axes.spines[['left', 'bottom']].set_position('zero')""",
    "one formatter on two axes": """
axes = plt.gca(); axes.plot(x * 1e8, x * 1e-7); formatter = ticker.ScalarFormatter()
axes.yaxis.set_major_formatter(formatter); axes.xaxis.set_major_formatter(formatter)""",
    "dates": "pd.Series(x, pd.date_range('2031-01-01', periods=50)).plot()",
    "polar and 3D": """
plt.subplot(121, projection='polar').plot(x, x); plt.subplot(122, projection='3d').plot(x, x, x)""",
    "a change between two drawings": """
plt.plot(x); plt.tight_layout(); plt.gcf().canvas.draw(); plt.tick_params(labelsize=30)""",
    "a formatter that keeps state": """
seen = set()
def first_time(value, position):
    text = f'{value}' if value in seen else f'{value}\\nnew'
    seen.add(value)
    return text
plt.plot(x); plt.gca().xaxis.set_major_formatter(first_time)""",
    "a note beside a label's box": """
axes = plt.gca(); axes.plot(x); plt.setp(axes.get_xticklabels(), bbox={'boxstyle': 'round,pad=1'})
box = axes.get_xticklabels()[2].get_bbox_patch()
axes.annotate('A', (1, 0), xycoords=box, xytext=(0, -50), textcoords='offset points')""",
    "a handler of draw events": """
plt.plot(x); axes = plt.gca()
plt.gcf().canvas.mpl_connect('draw_event', lambda _: axes.tick_params(labelsize=30))""",
}


def pixels(context, code):
    outcome = context.run(code + "\nplt.show()")
    assert outcome.error is None, outcome.error
    [result] = outcome.results
    image = Image.open(io.BytesIO(base64.b64decode(result["png"])))
    return image.size, image.mode, image.tobytes()


def test_figures_have_the_same_pixels_as_in_ipykernel(server):
    ours, stock = server.new_context(), server.new_context(language="python3")
    for context in (ours, stock):
        assert context.run(SETUP).error is None
    differing = [
        name for name, code in FIGURES.items() if pixels(ours, code) != pixels(stock, code)
    ]
    assert differing == []

    # A file that the cell saves is compressed as usual.
    save = "import io; plt.plot(x); file = io.BytesIO(); plt.savefig(file); print(file.tell())"
    assert int(ours.run(save).stdout) == int(stock.run(save).stdout)
