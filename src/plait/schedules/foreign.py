"""Files that people may take for schedules, and that Plait can name but does not read."""

import re

from plait._formats.text import repeated

HEAD_CHARACTERS = 1 << 16

XML_PROLOG = r"\A" + repeated(r"\s++|<\?.*?\?>|<!--.*?-->")
_NO_SCHEDULE = "which holds no schedule"
_CHECK_XML = "check the MSCCL XML that"

# A mark near the start of the file, and what the file then is. The first that is found counts.
_MARKS = (
    (r'"format"\s*:\s*"plait-topology"', f"a Plait topology, {_NO_SCHEDULE}; it is for --topology"),
    (r'"(?:intra|inter)node_sketch"\s*:', f"a TACCL sketch; {_CHECK_XML} TACCL makes of it"),
    (r'"node_(?:betas|invbws)_list"\s*:', f"a TACCL topology profile, {_NO_SCHEDULE}"),
    (
        r'"\d+-(?:Epoch_Duration|Flows|Chunk paths|Collective_Finish_Time)"\s*:',
        f"a TE-CCL schedule; {_CHECK_XML} TE-CCL's converter makes of it",
    ),
    (r'"(?:Topology|Instance)Params"\s*:', f"a TE-CCL input file, {_NO_SCHEDULE}"),
    (
        r"(?m:^(?:NPUs Count,|SrcID,DestID,))|\[TACOS\]",
        f"a result of TACOS; {_CHECK_XML} TACOS writes",
    ),
    (
        r'"\$\{\w+\}"|"dynamic_(?:parameters|index|tbgroup_id)"\s*:',
        "a template for a dynamic MSCCL++ plan, whose sizes are left open",
    ),
    (
        r'"remoteBuffers?(?:Ids)?"\s*:',
        "an MSCCL++ plan in a draft format, which no release reads",
    ),
    (XML_PROLOG + r"<system\b", f"an NCCL or RCCL topology file, {_NO_SCHEDULE}"),
    (
        XML_PROLOG + r"<graphs\b",
        "an NCCL or RCCL graph file, which has rings and trees but no steps",
    ),
    (XML_PROLOG + r"<m?sccl_algos\b", "an MSCCL configuration; check the XML files that it loads"),
    (
        r'"schema"\s*:\s*"[^"]*chakra|"COMM_(?:COLL|SEND|RECV)_NODE"'
        r"|\A..?\n[\x05-\x1f]\d\.\d\.\d",
        "a Chakra execution trace, which does not say what data its messages hold",
    ),
    (r'\A\s*\{\s*"schema"\s*:.*"nodes"\s*:', f"a PyTorch execution trace, {_NO_SCHEDULE}"),
    (r'"traceEvents"\s*:', f"a Chrome or PyTorch profiler trace, {_NO_SCHEDULE}"),
    (r'"all-(?:reduce|gather)-implementation', f"an ASTRA-sim system file, {_NO_SCHEDULE}"),
    (r'"server_list"\s*:', f"an HCCL rank table, {_NO_SCHEDULE}"),
    (
        r"(?m:^[ \t]*+(?:from|import) +mscclpp\b)|\bMSCCLPPProgram\(",
        "a Python program in the MSCCL++ DSL; run it, and check the JSON that it prints",
    ),
    (
        r"(?m:^[ \t]*+(?:from|import) +m?sccl\b)|\bM?SCCLProgram\(",
        f"an MSCCLang Python program; run it, and {_CHECK_XML} it prints",
    ),
    (r"(?m:^# *nThread \d+ nGpus)", f"the output of nccl-tests, {_NO_SCHEDULE}"),
    (r"\bNCCL (?:INFO|WARN) ", f"an NCCL or RCCL log, {_NO_SCHEDULE}"),
    (r"\A\s*num_ranks +\d+", "a GOAL schedule, which does not say what data its messages hold"),
    (r"\A\s*(?:strict +)?(?:di)?graph\b[^{\n]*\{", f"a Graphviz graph, {_NO_SCHEDULE}"),
    (
        r"\A\ufffd[\x02-\x05]",
        "a Python pickle, which Plait never loads; if it holds ForestColl's trees, "
        f"{_CHECK_XML} ForestColl makes of them",
    ),
    (r"\A\ufffdNUMPY", f"a NumPy array; if it is TACCL's, {_CHECK_XML} TACCL makes of it"),
    (r"\APK\x03\x04", "a ZIP archive; unpack it first"),
    (r"\A.{257}ustar", "a tar archive; unpack it first"),
)


def foreign_format(text: str) -> str | None:
    """Words that can follow "the file is"."""
    head = text[:HEAD_CHARACTERS]
    return next((name for mark, name in _MARKS if re.search(mark, head, re.DOTALL)), None)
