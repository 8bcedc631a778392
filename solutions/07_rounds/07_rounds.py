# %% [markdown]
# # Lesson 7: Rounds
#
# ## The symptom
#
# A colleague sends you a training script with one line of explanation: "It resumes, but worse."
# There is no lesson title above it to say that the optimizer is to blame. It may not be. There
# may be two bugs, and the line that looks most suspicious may be perfectly sound.
#
# Lessons 1 to 5 each showed you a bug and asked you to mend it. This one is about the part that
# comes first, and takes longest: *finding* it. You will be dealt a set of four programs that
# is yours alone, with bugs from those five lessons, and nobody will tell you which.
#
# By the end you will be able to:
#
# - turn a vague complaint into a small experiment with a yes or a no for an answer;
# - use `clinic.watch` to narrow a search, and go on when it has nothing to say;
# - tell a bug from code that only looks like one;
# - write case notes that would convince the program's owner.
#
# Do lessons 1 to 5 first. Allow about two hours, with a place to pause after case 2.

# %% setup=true
import torch

import torchclinic as clinic
from support import check_practice, deal, give_up, lesson, practice, show_original

# %% [markdown]
# ## Predict, then run
#
# We will do one case together. Its owner says: "I average the weights of my last twenty steps,
# which should smooth out the noise. It makes no difference at all."
#
# The first line, `%%program`, makes the cell a script of its own. It runs from nothing each time,
# shares no name with the notebook, and is kept under the name `averaging`. Read it, and choose
# before you run it:
#
# - **A.** The plain list hides the snapshots from the model.
# - **B.** The optimizer holds other weights than the model's.
# - **C.** The twenty snapshots are all the same.
# - **D.** There is no bug: averaging just does not help here.

# %% magic="program averaging"
# import torch
# from torch import nn
#
#
# def train(steps=60):
#     torch.manual_seed(0)
#     model = nn.Linear(4, 1)
#     optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
#     snapshots = []
#     for _ in range(steps):
#         x = torch.randn(8, 4)
#         y = x.sum(dim=1, keepdim=True) + torch.randn(8, 1)
#         optimizer.zero_grad()
#         nn.functional.mse_loss(model(x), y).backward()
#         optimizer.step()
#         snapshots.append(model.state_dict())
#     return model, snapshots
#
#
# if __name__ == "__main__":
#     model, snapshots = train()
#     average = torch.stack([s["weight"] for s in snapshots[-20:]]).mean(dim=0)
#     print(f"error of the last weights: {(model.weight - 1).norm():.3f}")
#     print(f"error of the average:      {(average - 1).norm():.3f}")

# %% [markdown]
# The two errors are not just close, but equal. That rules out **D**: noise would have made them
# differ a little, one way or the other. *Exactly* no effect nearly always means that something is
# not connected. Keep your choice in mind; we will settle it with evidence.
#
# ## Look inside
#
# ### 1. Ask the tool
#
# `averaging.run()` runs the script again, and `clinic.watch()` listens while it does.

# %%
with clinic.watch() as report:
    averaging.run()

assert not report.findings

# %% [markdown]
# It finds nothing, and that is worth something: it knows what a stale optimizer looks like, so
# **B** is unlikely.
#
# But it is no clean bill of health. The tool knows how training goes wrong in general.
# It does not know what *this* program is meant to do. Only the owner's promise says that.
#
# ### 2. Turn the promise into an experiment
#
# The promise is that `snapshots` holds the weights as they were after each step. If so, one weight
# followed through the list should start far from its true value of 1, and then wander around it.
# `averaging.load()` imports the script without running its main block, so that we can call its
# parts. For a control, we find the real weight at each step by training for just that long.

# %%
script = averaging.load()
model, snapshots = script.train()

stored = {step: snapshot["weight"][0, 0].item() for step, snapshot in enumerate(snapshots, 1)}
real = {step: script.train(step)[0].weight[0, 0].item() for step in stored}
clinic.views.curves(
    {"in the model": real, "in the snapshots": stored},
    title="One weight, after each step",
    ylabel="weight",
)

# %% [markdown]
# The snapshot of step 1 already holds the value of step 60. So the answer is **C**. The plain list
# of **A** was a decoy: it holds dicts, not layers, and has nothing to register.
#
# ### 3. Name the cause, and test it
#
# A snapshot cannot know the future, so it must have changed after it was taken. Lesson 4 offers a
# mechanism: the tensors of a `state_dict()` share their memory with the model. If that is the
# cause, it predicts something that we have not yet looked at.

# %% tags=["uses-answer"]
addresses = {snapshot["weight"].data_ptr() for snapshot in snapshots}
print(f"{len(snapshots)} snapshots, at {len(addresses)} address")
assert addresses == {model.weight.data_ptr()}

# %% [markdown]
# Only now is it time to edit. Go back, add `import copy`, store `copy.deepcopy(model.state_dict())`
# and run the program again: the average now beats the last weights. (The `assert` just above would
# then fail, as it should.)
#
# That is the whole method: **symptom, evidence, cause**, and then one edit. The hard step is
# choosing the experiment, and most good ones compare two things that ought to be equal:
#
# | To find out whether | Compare |
# |---|---|
# | A weight trains | It, before and after one step |
# | Saving or loading works | A run that was restored with one that never stopped |
# | Examples are kept apart | One example alone, and in a batch |
# | A setting arrives | Two models, with sizes that are all different |
# | The devices are right | No GPU, one GPU and two |
#
# ## Exercises
#
# Your cases depend on your id. Type the one that your course knows you by, in quotes, and run the
# cell; work that is handed in under another id goes to your instructor to look at. If you are
# learning alone, any name will do.

# %% answer="student_id"
### BEGIN SOLUTION
student_id = "practice:example"
### END SOLUTION
### BEGIN STARTER
# student_id = ...  # such as "ab1234"
### END STARTER

# %% [markdown]
# When you run a cell that says `deal`, it turns into your case: the owner's complaint, a numbered
# list of **promises**, and the code. Run it again to see the symptom, and then repair it in place.
#
# - The promises are the whole contract. Any repair that keeps them all is right; deleting the
#   troublesome part breaks one.
# - Some odd-looking lines are sound. Leaving them costs nothing.
# - The main block is the owner's own testing. It is not marked, so add any `print` that you like.
# - `--gpus 2` on the first line runs the program with two GPUs, simulated if need be.
# - In a cell of your own, `case_1.run()` and `case_1.load()` work as they did above, also under
#   `clinic.watch()`. `show_original(1)` prints the case as it was dealt.
#
# The check says which promises are broken, and hints fold out of it that lead towards the cause.
# It is worth 1 point. Each bug also has a hidden test, worth 2, which tries the same promises on
# other data, so mending one bug of several earns its share.
#
# ### Case 1: It crashes
#
# *(3 points, about 10 minutes)*
#
# One bug, and it raises. The traceback shows where the program *noticed*, which may be some way
# from where it went wrong.

# %% answer="case_1"
### BEGIN SOLUTION
from support.cells import example

case_1 = example(1)
### END SOLUTION
### BEGIN STARTER
# case_1 = deal(1)
### END STARTER

# %% test="case_1_visible" points=1
lesson.check("case_1")


# %% test="case_1_hidden_first_bug" points=2
@lesson.test("case_1", "The bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 1, 1)


# %% [markdown]
# ### Case 2: It runs
#
# *(3 points, about 15 minutes)*
#
# One bug, and no error. Find the line of output that bears the complaint out before you read the
# code: it tells you where to start reading.

# %% answer="case_2"
### BEGIN SOLUTION
from support.cells import example

case_2 = example(2)
### END SOLUTION
### BEGIN STARTER
# case_2 = deal(2)
### END STARTER

# %% test="case_2_visible" points=1
lesson.check("case_2")


# %% test="case_2_hidden_first_bug" points=2
@lesson.test("case_2", "The bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 2, 1)


# %% [markdown]
# This is a good place to pause. When you come back, run the set-up cell and your id again.
#
# ### Case 3: One behind another
#
# *(5 points, about 25 minutes)*
#
# Two bugs. Mend the one that raises, and run the program again before you change anything else.

# %% answer="case_3"
### BEGIN SOLUTION
from support.cells import example

case_3 = example(3)
### END SOLUTION
### BEGIN STARTER
# case_3 = deal(3)
### END STARTER

# %% test="case_3_visible" points=1
lesson.check("case_3")


# %% test="case_3_hidden_first_bug" points=2
@lesson.test("case_3", "The first bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 3, 1)


# %% test="case_3_hidden_second_bug" points=2
@lesson.test("case_3", "The second bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 3, 2)


# %% [markdown]
# ### Case 4: More than the owner knows
#
# *(7 points, about 35 minutes)*
#
# Three bugs. The owner has noticed two, and `clinic.watch` has nothing to say about the third. Try
# to find its promise by an experiment of your own before you run the check, and keep that
# experiment: you will need it for the case notes.

# %% answer="case_4"
### BEGIN SOLUTION
from support.cells import example

case_4 = example(4)
### END SOLUTION
### BEGIN STARTER
# case_4 = deal(4)
### END STARTER

# %% test="case_4_visible" points=1
lesson.check("case_4")


# %% test="case_4_hidden_first_bug" points=2
@lesson.test("case_4", "The first bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 4, 1)


# %% test="case_4_hidden_second_bug" points=2
@lesson.test("case_4", "The second bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 4, 2)


# %% test="case_4_hidden_third_bug" points=2
@lesson.test("case_4", "The third bug is mended, and nothing else is broken")
def _(program):
    from support.judging import judge_bug

    judge_bug(program, 4, 3)


# %% [markdown]
# ## Explain it
#
# *(6 points, about 10 minutes)*
#
# Write case notes for the bug in case 4 that its owner had not noticed. If you did not find that
# one, take the hardest that you did. In a few sentences each:
#
# 1. **Symptom.** Which promise was broken, and what would the owner have seen sooner or later?
# 2. **Evidence.** What experiment did you run, what did it give, and what would a sound program
#    have given? Name one other suspect that it ruled out.
# 3. **Cause.** Which line was at fault, and what does PyTorch do there that its author did not
#    expect? Why does your repair work?

# %% [markdown] answer="explain" points=6
# ### BEGIN SOLUTION
# Every student has another case: the hidden tests of case 4 name its bugs, and the third is the
# one that the owner had not noticed. Notes for the worked example would read:
#
# 1. The average of twenty snapshots had exactly the error of the last weights.
# 2. I followed one weight through the snapshots. It should have moved from its start towards 1,
#    but it had its final value in all sixty. The model itself did learn, which rules out the
#    optimizer. All the snapshots had the `data_ptr()` of the model's weight.
# 3. `snapshots.append(model.state_dict())` stores tensors that share the weights' memory, and each
#    step changes that memory in place. A deep copy has memory of its own.
#
# Rubric:
#
# 1. One point for a symptom that could be seen from outside, in this student's own program.
# 2. One for an experiment with its result, one for what a sound program would give, and one for a
#    suspect that the evidence rules out. "The check said so" is no experiment.
# 3. One for the right line, and one for the mechanism. A description of the edit is no mechanism.
# ### END SOLUTION

# %% [markdown]
# ## Take away
#
# A complaint is not a diagnosis, and a tool's silence is not a proof. Say what the program
# promises, compare two things that ought to be equal, and edit only when you can name the cause.
#
# | Symptom | Suspect | First experiment | Lesson |
# |---|---|---|---|
# | A weight has a gradient and never moves | The optimizer lacks it | Look for its `id` there | 1 |
# | A resumed run parts at step two | The optimizer's state | Compare the two states | 1 |
# | It fails on a GPU, or only on two | A tensor's device | Print each on that line | 2 |
# | All keys match, and outputs differ | Something unregistered | List the keys | 3 |
# | A term of the loss has no effect | A cut graph | Print its `grad_fn` | 3 |
# | Loading changes nothing | Keys, or shared memory | Read what loading returns | 4 |
# | Results depend on the batch | A wrong dimension | Try one example alone | 5 |
# | A setting has no effect | A size written twice | Print the model | 5 |
#
# In PyTorch's documentation:
#
# - [Saving and loading models](https://docs.pytorch.org/tutorials/beginner/saving_loading_models.html)
# - [Broadcasting semantics](https://docs.pytorch.org/docs/stable/notes/broadcasting.html)
# - [Reproducibility](https://docs.pytorch.org/docs/stable/notes/randomness.html), for experiments
#   that compare two runs
#
# ## More practice
#
# Practice is not marked, and you may do it before your own cases as well as after. Put one of these
# lines alone in the next cell, or in any new cell, and run it:
#
# | Line | Gives |
# |---|---|
# | `practice()` | Any case that you have not seen since the kernel started |
# | `practice("devices")` | One on devices; or optimizers, modules, checkpoints or shapes |
# | `practice("shapes", bugs=1)` | One with that many bugs, from 1 to 3 |
# | `check_practice()` | The check, for the practice case that you ran last |
# | `give_up(practice_case)` | What was planted in it, and one repair |

# %%
# practice()

# %% [markdown]
# Last, here is how your cases stand.

# %%
lesson.progress()
