"""Model-written answers to `reinforce`, right and wrong, that test its tests."""

# %%
import torch
from torch import nn
from torch.distributions import Categorical


# %% right="whole_batch_at_once"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        choice = Categorical(logits=policy())
        arms = choice.sample((batch_size,))
        rewards = torch.tensor([pull(arm) for arm in arms.tolist()])
        (-choice.log_prob(arms) @ rewards).backward()
        optimizer.step()
        policy.zero_grad(set_to_none=False)


# %% right="backward_for_each_pull"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        optimizer.zero_grad()
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            (-choice.log_prob(arm) * pull(arm)).backward()
        optimizer.step()


# %% right="clears_one_list"
def reinforce(policy, optimizer, pull, updates, batch_size):
    losses = []
    for _ in range(updates):
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        sum(losses).backward(retain_graph=True)
        optimizer.step()
        losses.clear()


# %% right="closure_and_its_own_unseeded_dice"
def reinforce(policy, optimizer, pull, updates, batch_size):
    import random

    dice = random.SystemRandom()

    def closure():
        optimizer.zero_grad()
        probs = policy().softmax(0)
        arms = dice.choices(range(len(probs)), probs.tolist(), k=batch_size)
        loss = -sum(probs[arm].log() * pull(arm) for arm in arms)
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(updates)]


# %% right="keeps_its_losses_on_the_policy"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        policy.saved_losses = []
        choice = Categorical(policy().softmax(0).unsqueeze(0))
        for _ in range(batch_size):
            arm = choice.sample()
            policy.saved_losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.cat(policy.saved_losses).sum().backward()
        optimizer.step()


# %% wrong="drops_requires_grad" diagnosis="graph_cut"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.tensor([term.item() for term in losses]).sum().backward()
        optimizer.step()


# %% wrong="module_list" diagnosis="tensors_in_modulelist"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = nn.ModuleList()
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="never_clears_the_list" diagnosis="old_graph"
def reinforce(policy, optimizer, pull, updates, batch_size):
    losses = []
    for _ in range(updates):
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="retains_the_graph" diagnosis="kept_graph"
def reinforce(policy, optimizer, pull, updates, batch_size):
    losses = []
    for _ in range(updates):
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward(retain_graph=True)
        optimizer.step()


# %% wrong="never_zeroes" diagnosis="old_gradients"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="zeroes_too_late" diagnosis="step_order"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        torch.stack(losses).sum().backward()
        optimizer.zero_grad()
        optimizer.step()


# %% wrong="mean" diagnosis="mean_not_sum"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).mean().backward()
        optimizer.step()


# %% wrong="no_minus" diagnosis="sign"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="keeps_the_last_loss" diagnosis="last_pull_only"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            loss = -choice.log_prob(arm) * pull(arm.item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


# %% wrong="draws_twice" diagnosis="wrong_gradient"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            losses.append(-choice.log_prob(choice.sample()) * pull(choice.sample().item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="steps_after_every_pull" diagnosis="step_count"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            optimizer.zero_grad()
            (-choice.log_prob(arm) * pull(arm.item())).backward()
            optimizer.step()


# %% wrong="subtracts_a_baseline" diagnosis="baseline"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        choice = Categorical(logits=policy())
        arms = choice.sample((batch_size,))
        rewards = torch.tensor([pull(arm) for arm in arms.tolist()])
        optimizer.zero_grad()
        (-choice.log_prob(arms) @ (rewards - rewards.mean())).backward()
        optimizer.step()


# %% wrong="always_the_likeliest_arm" diagnosis="does_not_learn"
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.probs.argmax()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="draws_uniformly" diagnosis="not_drawn_from_policy" fitted=true
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = torch.randint(len(choice.probs), ())
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="draws_from_the_first_policy" diagnosis="stale_policy" fitted=true
def reinforce(policy, optimizer, pull, updates, batch_size):
    first = Categorical(logits=policy().detach().clone())
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = first.sample()
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="one_draw_a_batch" diagnosis="one_draw" fitted=true
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        arm = Categorical(logits=policy()).sample()
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            losses.append(-choice.log_prob(arm) * pull(arm.item()))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()


# %% wrong="clips_rewards" diagnosis="wrong_gradient" fitted=true
def reinforce(policy, optimizer, pull, updates, batch_size):
    for _ in range(updates):
        losses = []
        for _ in range(batch_size):
            choice = Categorical(logits=policy())
            arm = choice.sample()
            losses.append(-choice.log_prob(arm) * max(pull(arm.item()), 0.0))
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()
