"""An order in which a plan's tasks can run."""

from collections import defaultdict, deque
from typing import NamedTuple

from plait.plan import Plan, TaskKind

NO_TASK = -1


class OrderedTask(NamedTuple):
    """A task, with those that it directly follows."""

    task: int
    previous: int  # on its stream
    signal: int  # that it waits for


def running_order(plan: Plan) -> list[OrderedTask]:
    """Each task after all that it follows. Those that a deadlock holds up are left out."""
    kinds, channels = plan.tasks.kind.tolist(), plan.tasks.channel.tolist()
    queues: dict[int, deque[int]] = defaultdict(deque)
    for task, stream in enumerate(plan.tasks.stream.tolist()):
        queues[stream].append(task)
    credits, capacities = plan.channels.initial.tolist(), plan.channels.capacity.tolist()
    unconsumed: dict[int, deque[int]] = defaultdict(deque)
    blocked: dict[int, list[int]] = defaultdict(list)
    last = dict.fromkeys(queues, NO_TASK)
    ready, order = deque(queues), []
    while ready:
        stream = ready.popleft()
        queue = queues[stream]
        while queue:
            task, signal = queue[0], NO_TASK
            channel = channels[task]
            if kinds[task] == TaskKind.SIGNAL:
                if 0 < capacities[channel] <= credits[channel] + len(unconsumed[channel]):
                    blocked[channel].append(stream)
                    break
                unconsumed[channel].append(task)
            elif kinds[task] == TaskKind.WAIT:
                if credits[channel]:
                    credits[channel] -= 1
                elif unconsumed[channel]:
                    signal = unconsumed[channel].popleft()
                else:
                    blocked[channel].append(stream)
                    break
            if channel in blocked:
                ready.extend(blocked.pop(channel))
            order.append(OrderedTask(task, last[stream], signal))
            last[stream] = queue.popleft()
    return order
