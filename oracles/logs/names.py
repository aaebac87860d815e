"""The nodes and plugins that a log names."""

import re

NODE_NAMES = tuple(
    map(
        re.compile,
        (
            r"with name: (\S+) and operator",
            r"Invalid Node - (\S+)",
            r"^(?:Node name: |name: \")([^\s\"]+)",
            r"\bI[A-Z]\w+Layer ([^\s`:]\S*?):",
            r"[fF]ormats for (\S+?)\.?$",
            r"(?<!\S)(\S+?) ?(?:has no runners|requires bool I/O)",
            r"node\. Name:'([^']+)'",
            # A layer's own complaint opens with its name. Exporters' names have a path, or a number after a word.
            r"^((?:/[^\s:]+|[A-Za-z][\w./-]*?[_/][\w./-]*\d))(?<!\.cpp): (?!\d)",
        ),
    )
)
FUSED_NODES = re.compile(r"implementation for node\s+(.*?)(?:\.?$|, try )")
UNNAMED_LAYER = re.compile(r"\(Unnamed Layer\* ?\d+\)(?: \[[\w ]+\])?\S*")

# An error object names the operator that has no plugin; so does the registry's complaint, where it is printed.
MISSING_PLUGIN = re.compile(r" and operator: (\S{1,200}) .{0,200}Plugin not found|find plugin:? ([\w.:-]{1,200})")
# At level INFO, as in trtexec, the parser says what it looks for and what it finds.
PLUGIN_SOUGHT = re.compile(r"(?:Searching for plugin: |pluginName: |registered for op: )(\w{1,200})")
PLUGIN_FOUND = re.compile(r"Successfully created plugin: (\w{1,200})")


def nodes_in(text: str) -> list[str]:
    names = [name for pattern in NODE_NAMES for name in pattern.findall(text)]
    if fused := FUSED_NODES.search(text):
        listed = UNNAMED_LAYER.sub("", fused[1].replace("...", " + "))
        bare = re.sub(r"\{ForeignNode\[|\]\}|\b[A-Z]+\(|\)", "", listed)
        names += [name.strip() for name in re.split(r" \+|, | \|\| ", bare)]
    return [name for name in names if not name.isdigit()]


def missing_plugin(text: str) -> str:
    found = MISSING_PLUGIN.search(text)
    return (found[1] or found[2]) if found else ""
