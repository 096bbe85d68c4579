"""Makes TVM's C fit for review, and for `-Wall -Wextra -Werror`. No step changes what it computes."""

import re
from collections import Counter

_GROUP_IS_WHOLE_OPERAND = (re.compile(r"(= |\[|\(|, )$"), re.compile(r"[;\]),]"))
_PURE_ASSIGNMENT = re.compile(r"^ *(?:[\w*]+ )?(\w+) = (?!.*\b(?!m(?:in|ax)_|bytes_between)\w+\().*;$", re.MULTILINE)


def tidy(statements: str) -> str:
    text = re.sub(r" *#pragma .*\n", "", statements)
    text = _scalars_for_cells(text)
    text = "\n".join(map(_drop_parentheses, text.split("\n")))
    text = re.sub(r"\((\w+)\*\)\(\(void\*\)\(\(char\*\)(.*) \+ 0\)\);", r"(\1*)\2;", text)
    text = re.sub(r"&\((\w+\[[^][]*\])\)", r"&\1", text)
    text = re.sub(r"&(\w+)\[0\]", r"\1", text)
    text = re.sub(r"(\w+) \+ \((\w+) - \1\); \+\+", r"\2; ++", text)
    text = re.sub(r"< \((\w+)\); \+\+", r"< \1; ++", text)
    text = re.sub(r"^( *)(\w+) = \2 \+ ([^-+?<>&|]*);$", r"\1\2 += \3;", text, flags=re.MULTILINE)
    return _drop_unread_names(text.replace(" + -", " - "))


def _scalars_for_cells(text: str) -> str:
    """TIR has no mutable scalars, only arrays of one element."""
    for name in re.findall(r"^ *\w+ (\w+)_ptr\[1\];$", text, flags=re.MULTILINE):
        text = re.sub(rf"\b{name}_ptr\[[01]\]", f"{name}_ptr", text)
        text = re.sub(rf"\b{name}_ptr;\n *{name}_ptr = ", f"{name}_ptr = ", text, count=1)
        if not re.search(rf"\b{name}\b", text):
            text = re.sub(rf"\b{name}_ptr\b", name, text)
    return text


def _drop_parentheses(line: str) -> str:
    """Drops those around a whole operand, and around a product or a leading sum inside a sum."""
    opened: list[int] = []
    characters = list(line)
    for end, character in enumerate(line):
        if character == "(":
            opened.append(end)
        elif character == ")" and opened:
            start = opened.pop()
            before, inside, after = line[:start], "".join(characters[start + 1 : end]), line[end + 1 :]
            if _is_redundant(before, _outer_operators(inside), after):
                characters[start] = characters[end] = ""
    return "".join(characters)


def _is_redundant(before: str, operators: set[str], after: str) -> bool:
    opens, closes = _GROUP_IS_WHOLE_OPERAND
    starts_operand, ends_operand = opens.search(before), closes.match(after)
    if starts_operand and ends_operand:
        return True
    ends_term = ends_operand or after.startswith((" + ", " - "))
    if operators == {"*"}:
        return bool((starts_operand or before.endswith((" + ", " - "))) and ends_term)
    return bool(operators and operators <= {"*", "+", "-"} and starts_operand and ends_term)


def _outer_operators(expression: str) -> set[str]:
    while (flat := re.sub(r"\([^()]*\)", "_", expression)) != expression:
        expression = flat
    while (flat := re.sub(r"\[[^][]*\]", "_", expression)) != expression:
        expression = flat
    return set(re.findall(r" ([-+*/%<>=!&|^?:]+) ", expression))


def _drop_unread_names(text: str) -> str:
    """Drops the locals that nothing reads, which unrolling and special cases leave behind."""
    while True:
        mentions = Counter(re.findall(r"\w+", text))
        writes = Counter(match[1] for match in _PURE_ASSIGNMENT.finditer(text))
        locals_ = set(re.findall(r"^ *[\w*]+ (\w+) = ", text, flags=re.MULTILINE))
        unread = {name for name in locals_ if mentions[name] == writes[name]}
        if not unread:
            return text
        lines = text.splitlines(keepends=True)
        text = "".join(line for line in lines if not ((match := _PURE_ASSIGNMENT.match(line)) and match[1] in unread))
