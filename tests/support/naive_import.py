"""The order of imported rows, worked out the slow and plain way."""


def naive_steps(rows):
    """Return the stamps of a file's rows of (node, time, key, variables), where no messages are known."""
    steps = []
    times = [row[1] for row in rows]
    is_newest_first = times == sorted(times, reverse=True) != sorted(times)
    for at in sorted(range(len(rows)), key=lambda at: (times[at], -at if is_newest_first else at)):
        node, time, key, variables = rows[at]
        slots = {(node, key, variable) for variable in variables}
        if not steps or steps[-1][0] != time or steps[-1][1] & slots:
            steps.append((time, set(), []))
        steps[-1][1].update(slots)
        steps[-1][2].append(at)
    placed, latest, used = {}, min(times, default=0), set()
    for time, slots, members in steps:
        time = max(time, latest)
        while any((time, slot) in used for slot in slots):
            time += 1
        latest = time
        used.update((time, slot) for slot in slots)
        placed.update(dict.fromkeys(members, time))
    return [placed[at] for at in range(len(rows))]


def reaches(edges, node, stamp, other, other_stamp):
    """Tell whether a chain of stored edges leads from a write on one node to a write on another."""
    heard = {node: stamp}  # by node: from when
    for sender, sent, receiver, received in sorted(edges, key=lambda edge: edge[3]):
        if heard.get(sender, sent + 1) <= sent:
            heard.setdefault(receiver, received)
    return heard.get(other, other_stamp + 1) <= other_stamp
