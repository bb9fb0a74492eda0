"""The order of imported rows, worked out the slow and plain way."""


def naive_steps(rows):
    """Return the stamps of rows of (node, time, key, variables), where no messages are known."""
    steps = []
    for at in sorted(range(len(rows)), key=lambda at: rows[at][:2]):
        node, time, key, variables = rows[at]
        slots = {(key, variable) for variable in variables}
        if not steps or steps[-1][:2] != (node, time) or steps[-1][2] & slots:
            steps.append((node, time, set(), []))
        steps[-1][2].update(slots)
        steps[-1][3].append(at)
    placed, latest, used = {}, {}, set()
    for node, time, slots, members in steps:
        time = max(time, latest.get(node, time))
        while any((node, time, slot) in used for slot in slots):
            time += 1
        latest[node] = time
        used.update((node, time, slot) for slot in slots)
        placed.update(dict.fromkeys(members, time))
    return [placed[at] for at in range(len(rows))]


def reaches(edges, node, stamp, other, other_stamp):
    """Tell whether a chain of stored edges leads from a write on one node to a write on another."""
    heard = {node: stamp}  # by node: from when
    for sender, sent, receiver, received in sorted(edges, key=lambda edge: edge[3]):
        if heard.get(sender, sent + 1) <= sent:
            heard.setdefault(receiver, received)
    return heard.get(other, other_stamp + 1) <= other_stamp
