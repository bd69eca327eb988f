"""The paper's equations, one example and one word at a time: no masks, batches or hoisting.

It shares no code with the reference, which is tested against it.
"""

import torch


def run(call):
    arguments = call.arguments()
    counts = [arguments.pop(name).tolist() for name in call.lengths]
    sequences = [name for name, x in call.tensors.items() if x.dim() == 3]
    # Ties every tensor to the output, so that an unused one has a gradient of zero.
    out = torch.zeros_like(call.upstream) + sum(
        x.flatten()[:0].sum() for x in call.tensors.values()
    )
    for b in range(len(out)):
        example = {
            name: call.tensors[name][b, : counts[min(i, 1)][b]] for i, name in enumerate(sequences)
        }
        for t, row in enumerate(OPS[call.op](**arguments | example)):
            out[b, t] = row
    return out


def gru_step(h, x, gru):
    w_ih, w_hh, b_ih, b_hh = gru
    x_r, x_z, x_n = (w_ih @ x + b_ih).chunk(3)
    h_r, h_z, h_n = (w_hh @ h + b_hh).chunk(3)
    r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
    return (1 - z) * torch.tanh(x_n + r * h_n) + z * h


def zero_state(gru):
    return gru[1].new_zeros(gru[1].shape[1])


def attend(query, keys, values, v):
    return torch.softmax(torch.tanh(query + keys) @ v, dim=0) @ values


def bigru(x, gru_forward, gru_backward):
    def states(words, gru):
        h = zero_state(gru)
        return [h := gru_step(h, word, gru) for word in words]

    forward, backward = states(list(x), gru_forward), states(list(x)[::-1], gru_backward)
    return [torch.cat(pair) for pair in zip(forward, backward[::-1], strict=True)]


def additive_attention(query, key, value, v):
    return [attend(row, key, value, v) for row in query]


def gated_attention_gru(
    passage, question, w_passage, w_question, w_state, v, w_gate, gru, reverse=False
):
    order = slice(None, None, -1 if reverse else 1)
    state, states = zero_state(gru), []
    for p in list(passage)[order]:
        c = attend(w_passage @ p + w_state @ state, question @ w_question.T, question, v)
        x = torch.cat([p, c])
        state = gru_step(state, torch.sigmoid(w_gate @ x) * x, gru)
        states.append(state)
    return states[order]


def self_matching(x, w_query, w_key, v, w_gate, gru_forward, gru_backward):
    joined = [torch.cat([word, attend(w_query @ word, x @ w_key.T, x, v)]) for word in x]
    return bigru([torch.sigmoid(w_gate @ j) * j for j in joined], gru_forward, gru_backward)


def bidaf_attention(passage, question):
    c = passage.new_zeros(passage.shape[1])
    if len(passage) and len(question):
        c = torch.softmax(torch.stack([(question @ p).max() for p in passage]), dim=0) @ passage
    attended = [torch.softmax(question @ p, dim=0) @ question for p in passage]
    return [torch.cat([p, a, p * a, p * c]) for p, a in zip(passage, attended, strict=True)]


OPS = {
    op.__name__: op
    for op in (bigru, additive_attention, gated_attention_gru, self_matching, bidaf_attention)
}
