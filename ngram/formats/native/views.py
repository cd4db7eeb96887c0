"""What an adaptive view has learned, as further arrays and settings in its model's file."""

from typing import Any, NamedTuple

from ngram.adaptive.adapting import ViewMemory
from ngram.adaptive.recent_counts import RecentCounts
from ngram.errors import whole_number
from ngram.formats.settings import words_array, words_from
from ngram.store.damage import Arrays, check_array, require
from ngram.tokens.vocabulary import Vocabulary


class View(NamedTuple):
    memory: ViewMemory
    unfinished: int | None
    """The state inside a sentence that has been left open."""


def view_parts(view: View) -> tuple[Arrays, dict[str, Any]]:
    memory = view.memory
    keys, counts, times = memory.recent.nodes()
    arrays: Arrays = {
        "view.keys": keys,
        "view.counts": counts.ravel(),
        "view.times": times,
        "view.biases": memory.biases.ravel(),
        "view.words": words_array(memory.words),
    }
    return arrays, {"time": memory.recent.time, "unfinished": view.unfinished}


def view_from(arrays: Arrays, settings: dict[str, Any], known: Vocabulary) -> View:
    """The view, in memory of its own. Only its predictor can check the unfinished state."""
    keys, counts, times = (arrays[f"view.{name}"] for name in ("keys", "counts", "times"))
    time, unfinished = whole_number("time", settings["time"], 0, 1 << 53), settings["unfinished"]
    require(unfinished is None or type(unfinished) is int)
    check_array(keys, len(keys), "i8")
    check_array(counts, 2 * len(keys), "f8")
    check_array(times, len(keys), "i8")
    require(counts.min() >= 0 and counts.max() <= time and not counts[:2].any())
    require(times.min() >= 0 and times.max() <= time)

    words, memory = words_from(arrays["view.words"]), ViewMemory()
    require(len(set(words)) == len(words) and not any(word in known for word in words))
    memory.add_words(words, len(known))
    require(RecentCounts.are_sound(keys, len(known) + len(words)))
    memory.recent = RecentCounts.of(keys, counts.reshape(-1, 2), times, time)
    check_array(arrays["view.biases"], memory.biases.size, "f8")
    memory.biases[:] = arrays["view.biases"].reshape(memory.biases.shape)
    require(memory.has_sound_biases())
    return View(memory, unfinished)
