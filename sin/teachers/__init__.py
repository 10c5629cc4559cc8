"""Letting a teacher, such as a language model, answer review questions. Start at `asking.ask`.

A teacher is a function of a `questions.Question`, and `chat` makes one of a server. It must pass
the `exam` for a label before its answers count. `Model.with_answers` learns from them.
"""
