"""Finds the dumps in a log. Whatever else the log holds, on a line or between lines, is skipped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from plait._formats.hccl.lines import MAX_LINE, TaskLine, Variant, parse_step
from plait._formats.schedule import MAX_TASKS
from plait.errors import PlanError
from plait.plan.finding import MAX_ALIKE
from plait.plan.limits import LimitError, raised

# The first mark on a line decides what the line is. Error messages cite tasks as A's lines begin,
# but in the middle of a line and without the task's name.
_MARK = re.compile(
    r"""(?=[\[rstoO])(?:
      (?P<A>^\[rankId:\ *+\d++,
        | \[rankId:\ *+\d++,\ *+q(?!ueueId:\ *+\d++,\ *+index:\ *+\d++\](?![\ \t]*+[A-Z])))
    | (?P<B>rankIdx:\ *+\d++,\ *+th)
    | (?P<V3>rankIdx:\ *+\d++,\ *+ta)
    | (?P<rank>rank(?:\ id\ is|Id\ is\ *+:)\ *+(?P<rank_id>\d{1,40}+)[\ \t]*+$)
    | (?P<queue>(?:stream/queue\ id\ is|(?:thread|stream)Idx\ *+:)\ *+(?P<queue_id>\d{1,40}+)
        (?:,\ *+taskNum\ *+:\ *+(?P<count>\d{1,40}+))?[\ \t]*+$)
    | (?P<test>\[\ ++RUN\ ++\]\ ++(?P<name>\S++))
    | (?P<summary>Op\ summary,)
    | (?P<end>\[\ ++(?:OK|FAILED|SKIPPED)\ ++\]|op\[\d++\]\ Checker\ (?:Success|failed))
    )""",
    re.M | re.X | re.A,
)
_VARIANTS: dict[str | None, Variant] = {"A": "A", "B": "B", "V3": "V3"}


@dataclass
class Queue:
    """The task lines of one queue of one rank."""

    line: int
    announced: int | None = None  # how many tasks its heading promises
    steps: list[TaskLine] = field(default_factory=list)


@dataclass
class Dump:
    """One printout of all ranks' tasks, within a log."""

    first_line: int
    last_line: int
    test: str = ""
    summary: dict[str, str] = field(default_factory=dict)  # V3's account of the operation
    variant: Variant | None = None
    ranks: set[int] = field(default_factory=set)
    queues: dict[tuple[int, int], Queue] = field(default_factory=dict)  # by rank and queue
    task_lines: int = 0
    unreadable: list[tuple[int, str]] = field(default_factory=list)  # lines, and why
    is_cut_short: bool = False  # the log ends before the test does

    def steps(self) -> Iterator[TaskLine]:
        return (step for queue in self.queues.values() for step in queue.steps)


def dumps(text: str) -> Iterator[Dump]:
    cutter = _DumpSplitter()
    position, line, counted_to = 0, 1, 0
    while mark := _MARK.search(text, position):
        line += text.count("\n", counted_to, mark.start())
        counted_to, end = mark.start(), text.find("\n", mark.end())
        position = len(text) if end < 0 else end
        rest = text[mark.start() : min(position, mark.start() + MAX_LINE + 1)]
        if finished := cutter.take(mark, rest, line):
            yield finished
    if last := cutter.close():
        last.is_cut_short = bool(last.test or last.summary)
        yield last


class _DumpSplitter:
    def __init__(self) -> None:
        self.test = ""
        self.summary: dict[str, str] = {}
        self.dump: Dump | None = None
        # Other messages may end like a rank's heading, so one counts once a queue follows it.
        self.heading: tuple[int, int] | None = None  # its rank and line
        self.place: tuple[int, int] | None = None  # the rank and queue of the latest headings

    def take(self, mark: re.Match[str], text: str, line: int) -> Dump | None:
        """Gives the dump that this line ends, if any."""
        finished = None
        if variant := _VARIANTS.get(mark.lastgroup):
            self._add_task(variant, text, line)
        elif mark.lastgroup == "rank":
            self._add_idle_rank()
            self.heading = int(mark["rank_id"]), line
        elif mark.lastgroup == "queue":
            finished = self._add_queue(int(mark["queue_id"]), mark["count"], line)
        else:
            finished = self.close()
            self.summary = dict(re.findall(r"\b(\w++)=(\w++)", text)) if mark["summary"] else {}
            if text.startswith("["):  # GoogleTest's, where the others are the checker's
                self.test = (mark["name"] or "")[:200]
        return finished

    def close(self) -> Dump | None:
        self._add_idle_rank()
        dump, self.dump, self.heading, self.place = self.dump, None, None, None
        return dump if dump and dump.variant else None

    def _open(self, line: int) -> Dump:
        self.dump = self.dump or Dump(line, line, self.test, self.summary)
        self.dump.last_line = line
        return self.dump

    def _add_idle_rank(self) -> None:
        if self.heading:
            rank, line = self.heading
            if rank - 1 in self.dump.ranks if self.dump else rank == 0:
                self._open(line).ranks.add(rank)

    def _add_queue(self, queue: int, count: str | None, line: int) -> Dump | None:
        finished = None
        if self.heading and (
            self.place is None or queue <= self.place[1] or self.heading[0] == self.place[0] + 1
        ):
            rank, heading_line = self.heading
            if self.dump and (rank, queue) in self.dump.queues:
                finished = self.close()
            self._open(heading_line).ranks.add(rank)
        elif self.place:
            rank = self.place[0]
        else:
            return None
        self.heading, self.place = None, (rank, queue)
        announced = None if count is None else int(count)
        self._open(line).queues.setdefault(self.place, Queue(line, announced))
        return finished

    def _add_task(self, variant: Variant, text: str, line: int) -> None:
        dump = self._open(line)
        dump.task_lines += 1
        dump.variant = dump.variant or variant
        if len(dump.unreadable) > MAX_ALIKE:
            return
        try:
            if dump.task_lines > raised(MAX_TASKS):
                raise LimitError(f"the dump has more than the limit of {raised(MAX_TASKS)} tasks")
            if variant != dump.variant:
                raise PlanError(
                    f"a task of variant {variant} is in a dump of variant {dump.variant}"
                )
            step = parse_step(variant, text, line)
        except LimitError:
            raise
        except PlanError as error:
            dump.unreadable.append((line, str(error)))
            return
        dump.ranks.add(step.rank)
        # V3's headings count a rank's streams, where its nodes may give their ids.
        if variant == "V3" and self.place and self.place[0] == step.rank:
            step = step._replace(queue=self.place[1])
        if (queue := dump.queues.get((step.rank, step.queue))) is None:
            queue = dump.queues[step.rank, step.queue] = Queue(line)
        queue.steps.append(step)
        self.heading = None
