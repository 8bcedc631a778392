"""Exercise 6: a REINFORCE loop with three faults."""

import torch

from support.fixtures import Policy
from support.replay import Loop, replay
from torchclinic.checks import Exercise, Wrong

exercise = Exercise(
    "reinforce",
    "Teach a policy to play a bandit",
    names=("reinforce",),
    hints=(
        "Start with the line that makes `loss`. Which line of the demonstration on cutting the "
        "graph does it resemble?",
        "Once the gradient gets through, the second update raises an error. Resist its advice "
        "to use `retain_graph=True`, and ask which losses are in the list by then.",
        "The last fault raises nothing. Write down the calls in an ordinary training step, and "
        "tick them off against this loop.",
    ),
)


@exercise.core("Each step uses the gradient of its own batch, and no other")
def follows_its_batch(loop: Loop) -> None:
    def reward(arm: int, earlier: int) -> float:
        return (0.3, 0.7, 1.1)[arm] + 0.13 * (earlier % 4)

    policy = Policy([0.2, -0.3, 0.4])
    replay(loop, policy, torch.optim.SGD(policy.parameters(), lr=0.1), reward, 4, 5)


@exercise.visible("The policy learns which arm pays")
def learns(loop: Loop) -> None:
    # Only arm 1 pays, so its probability never falls below 1/3, and any 20 wins take it past 0.9.
    # A right loop has fewer than 20 wins in 200 pulls less than once in 10**14 runs.
    policy = Policy([0.0, 0.0, 0.0])
    optimizer = torch.optim.SGD(policy.parameters(), lr=1.0)
    run = replay(loop, policy, optimizer, lambda arm, _: float(arm == 1), 25, 8)
    chance = policy().softmax(0)[1].item()
    if not chance > 0.9:
        wins = sum(arm == 1 for arm, _ in run.pulls)
        raise Wrong(
            "does_not_learn",
            f"Only arm 1 pays. Your loop pulled it {wins} times in 200, and the policy ends by "
            f"giving it a probability of {chance:.2f}.",
            "A policy learns only about the arms that it tries. Is each arm drawn at random?",
            run.figure,
        )
