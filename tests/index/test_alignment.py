from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.index.alignment import Slot, align


def merged(*versions):
    """A capital is a record with an id, and `A'` is that record edited. A small letter is one that agents repeat."""
    slots = []
    for number, version in enumerate(versions):
        fresh = [
            Slot(word.encode(), word[0] * word[0].isupper() or None, word[0].isupper()) for word in version.split()
        ]
        slots = align(slots, fresh, number)
    return slots


def told(*versions):
    marks = {None: "", "inserted": "+", "replacement": "*", "moved": ">"}
    return " ".join(
        ("-" if slot.died is not None else "=" if slot.revived is not None else marks[slot.arrival])
        + slot.digest.decode()
        for slot in merged(*versions)
    )


def test_each_kind_of_change_is_marked_in_its_place():
    assert told("A B C", "A C D") == "A -B C D"
    assert told("A B C", "A B' C") == "A -B *B' C"
    assert told("A B C", "A X B C") == "A +X B C"
    assert told("A B C D", "A C D B") == "A -B C D >B"
    assert told("A B", "", "C D", "A B C D") == "=A =B C D"


def test_a_row_that_is_repeated_after_a_cut_did_not_survive_it():
    assert told("A B m C", "A D m E") == "A -B -m -C D m E"


def test_a_format_with_no_ids_is_aligned_by_content():
    assert told("a b c d", "a c d e") == "a -b c d e"
    assert told("a b c", "a x c") == "a -b *x c"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(["A", "B", "C", "D", "A'", "B'", "m", "n"]), max_size=8), min_size=1, max_size=5)
)
def test_no_record_of_any_version_is_lost_and_the_living_ones_are_the_last_version(versions):
    slots = merged(*map(" ".join, versions))
    assert {slot.digest.decode() for slot in slots} == {word for version in versions for word in version}
    assert sorted(slot.digest.decode() for slot in slots if slot.died is None) == sorted(versions[-1])
