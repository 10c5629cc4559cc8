"""Labelled data: readers, the public benchmarks, and label splits."""
