"""The paper's probe, written plainly."""

import torch


def plain_sgd(states, positive, start, batches):
    """`start` and the result are (2, width + 1), with the bias last."""
    states, labels = torch.tensor(states), torch.tensor(positive).long()
    probe = torch.nn.Linear(states.shape[1], 2)
    probe.weight.data, probe.bias.data = torch.tensor(start[:, :-1]), torch.tensor(start[:, -1])
    optimiser = torch.optim.SGD(probe.parameters(), lr=0.008, momentum=0.9)
    for batch in batches:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(probe(states[batch]), labels[batch]).backward()
        optimiser.step()
    return torch.column_stack([probe.weight, probe.bias]).detach().numpy()
