"""Precision and recall of `unbacked-claim` on public transcripts. Only pointers and labels are kept here."""
