import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from ngram import NgramError, example
from ngram.chain import Chain, attribute, read_sequences


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_numbers_are_not_rounded_out_of_meaning():
    shown = texts(Chain.read(example("market.csv"))._repr_svg_())
    assert {"0.075", "0.025", "Stagnant"} <= set(shown)
    assert {"0.999999", "1e-06"} <= set(texts(Chain([[0.999999, 1e-6], [0, 1]])._repr_svg_()))


def test_opposite_arrows_stay_apart():
    there, back = (
        line.get_xydata() for line in Chain([[0, 1], [1, 0]]).draw().figure.axes[0].lines
    )
    assert np.linalg.norm(there[:, None] - back, axis=2).min() > 0.1  # inches


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6])
def test_no_two_labels_overlap(size):
    chain = Chain(np.random.default_rng(size).dirichlet(np.ones(size), size))
    figure = chain.draw(threshold=0).figure
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in figure.axes[0].texts]
    assert len(boxes) == size + size**2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("size", [5, 12, 22])
def test_no_arrow_crosses_a_state(size):
    steps = sum(np.roll(np.eye(size), skip, axis=1) for skip in (1, 2, -2))
    axes = Chain(steps / 3, [f"state {i}" for i in range(size)]).draw(threshold=0).figure.axes[0]
    points = np.concatenate([line.get_xydata() for line in axes.lines])
    for circle in axes.patches[:size]:
        assert np.linalg.norm(points - circle.center, axis=1).min() >= circle.radius


def test_names_stay_text():
    names = ["<b>&", r"$\oops$", "_晴"]
    chain = Chain(np.eye(3), names)
    assert set(names) <= set(texts(chain.draw()._repr_svg_()))
    assert {f"{name}: 2" for name in names} <= set(texts(chain.plot([2, 2, 2])._repr_svg_()))


def test_the_timeline_shows_the_distribution_and_lumps_the_rest(tmp_path):
    chain = Chain(np.random.default_rng(0).dirichlet(np.ones(40), 40))
    picture = chain.plot(0, steps=5)
    lines = np.array([line.get_ydata() for line in picture.figure.axes[0].lines])
    assert lines.shape == (9, 6) and np.allclose(lines.sum(axis=0), 1)
    assert lines[0, 3] == pytest.approx(chain.distribution(0, 3)[0])
    picture.save(tmp_path / "time.PNG")
    assert (tmp_path / "time.PNG").read_bytes().startswith(b"\x89PNG")
    assert chain._repr_svg_() is None
    with pytest.raises(NgramError, match=r"\.dot"):
        chain.draw()


def test_a_dense_chain_is_thinned_and_says_so():
    chain = attribute(example("journeys.csv")).chain
    axes = chain.draw(percent=True, title="$5 & up").figure.axes[0]
    *labels, note = (text.get_text() for text in axes.texts[2 * len(chain.states) :])
    total = chain.matrix.nnz + 1
    assert len(labels) < 30 and f"Left out: {total - len(labels)} of {total}" in note
    below = float(note.split()[-1].strip("%.")) / 100
    drawn = [float(label[:-1]) / 100 for label in labels if label != "start"]
    assert sum(chance >= below for chance in drawn) == np.sum(chain.matrix.data >= below)
    assert axes.get_title() == "$5 & up" and "start" in labels


def test_a_funnel_runs_from_left_to_right():
    shop = Chain.fit(read_sequences(example("clicks.csv"), gap="30m"), end="exit")
    across = {text.get_text(): text.get_position()[0] for text in shop.draw().figure.axes[0].texts}
    assert across["home"] < across["product"] < across["cart"] < across["purchase"] < across["exit"]


def test_a_heat_map():
    shown = texts(Chain.read(example("market.csv")).heatmap(percent=True)._repr_svg_())
    assert {"7.5%", "90%", "From", "To"} <= set(shown) and shown.count("Stagnant") == 2
    large = Chain(np.roll(np.eye(45), 1, axis=1), [f"$s{i}$" for i in range(45)])
    picture = large.heatmap()
    assert np.array_equal(
        picture.figure.axes[0].images[0].get_array().filled(0), large.matrix.toarray()
    )
    assert texts(picture._repr_svg_()).count("$s44$") == 2


def test_a_fitted_chain_is_plotted_with_its_band():
    chain = Chain.fit([list("aabab" * 8)])
    low, high = chain.uncertainty(lambda c: c.distribution("a", 1)["a"], 0.9, seed=0)
    band = chain.plot("a", 2, confidence=0.9).figure.axes[0].collections[0].get_paths()[0].vertices
    assert sorted(band[band[:, 0] == 1, 1]) == pytest.approx([low, high])
    assert not chain.plot("a", 2, interval=False).figure.axes[0].collections


def test_without_matplotlib_the_message_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; from ngram.chain import Chain; "
        "chain = Chain([[1]]); print(chain._repr_svg_()); chain.draw()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "None\n" and "pip install 'ngram-markov[plot]'" in done.stderr


def test_a_name_breaks_only_between_words():
    names = ["add_payment_info", "internationalisation", "Sign-up form, second page"]
    shown = [text.get_text() for text in Chain(np.eye(3), names).draw().figure.axes[0].texts[:3]]
    assert shown == ["add_payment_\ninfo", "internationalisation", "Sign-up\nform, second\npage"]


@pytest.mark.parametrize("rebounds", [False, True])
def test_a_line_is_drawn_as_one(rebounds):
    edges = [(i, i + step, 1) for i in (3, 1, 2) for step in (1, -1)]
    chain = Chain.from_edges([*edges, (0, int(rebounds), 1), (4, 4 - rebounds, 1)])
    circles = chain.draw().figure.axes[0].patches[:5]
    across, up = np.array([circles[chain.states.index(i)].center for i in range(5)]).T
    assert np.ptp(up) == 0 and np.ptp(np.diff(across)) < 1e-9


def test_two_branches_from_a_start_both_run_to_the_right():
    chain = Chain.fit([["apply", "check", "grant"], ["apply", "withdraw"]])
    across = [circle.center[0] for circle in chain.draw().figure.axes[0].patches[:4]]
    assert across[0] < across[1] < across[2] == across[3]


def test_a_funnel_shows_the_share_that_reaches_each_state():
    visits = [["home", "cart", "home", "cart", "buy"], ["home"], ["home"], ["home", "cart"]]
    chain = Chain.fit(visits, end="exit", states=["home", "cart", "buy"])
    shown = [text.get_text() for text in chain.draw().figure.axes[0].texts]
    assert shown[4:8] == ["100%", "60%", "25%", "100%"]


def test_bars_of_credit_have_their_intervals():
    credit = attribute(example("journeys.csv"))
    low, high = credit.uncertainty(0.9, seed=0)
    panels = credit.plot(confidence=0.9).figure.axes
    for axes, field in zip(panels, ["conversions", "value"], strict=True):
        assert [bar.get_width() for bar in axes.patches] == [c[field] for c in credit.values()]
        whisker = axes.collections[0].get_segments()[0][:, 0]
        assert whisker == pytest.approx([low["search"][field], high["search"][field]])
