"""Separates reasoning that a model wrote inline from its answer."""


def split_thinking(
    text: str, delimiters: tuple[str, str] = ("<think>", "</think>"), *, opened: bool = False
) -> tuple[str, str, bool]:
    """Returns the reasoning, the answer, and whether the reasoning was closed.

    `opened` says that the prompt already held the opening tag. Otherwise that tag counts only at
    the start, so an answer that talks about the tags stays an answer. White space next to a tag
    belongs to neither part; text without reasoning comes back unchanged.
    """
    opening, closing = delimiters
    if opening in text and text.lstrip().startswith(opening):
        text, opened = text.lstrip()[len(opening) :], True
    before, closed, after = text.partition(closing)
    if closed and (opened or opening not in before):
        return before.strip(), after.lstrip(), True
    return (text.lstrip(), "", False) if opened else ("", text, True)
