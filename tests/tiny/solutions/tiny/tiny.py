# %% [markdown]
# # A tiny lesson
#
# Small enough to grade many times over in tests.

# %% setup=true
import math

import torch

import torchclinic as clinic
from support import lesson

# %% [markdown]
# Floor division drops the fraction.

# %%
sample = torch.tensor([3.0])
assert (sample // 2).item() == math.floor(1.5)
with clinic.raises(TypeError, match="unsupported operand"):
    "3" // 2

# %% [markdown]
# Repair `halve`, so that it halves any tensor.


# %% answer="halve"
def halve(x):
    ### BEGIN SOLUTION
    return x / 2
    ### END SOLUTION
    ### BEGIN STARTER
    # return x // 2
    ### END STARTER


# %% test="halve_visible" points=1
lesson.check("halve")


# %% test="halve_hidden_sign" points=2
@lesson.test("halve", "Negative numbers are halved too")
def _(halve):
    from torchclinic.checks import Wrong, is_close

    secret_input = torch.tensor([-7.0])
    if len(secret_input) != 1 or not is_close(halve(secret_input), [-3.5]):
        raise Wrong("sign", "Half of a negative number came out wrong.", "Does the sign survive?")


# %% [markdown]
# Write `total`, which adds up a list of numbers.


# %% answer="total"
def total(numbers):
    ### BEGIN SOLUTION
    return sum(numbers)
    ### END SOLUTION


# %% test="total_visible" points=1
lesson.check("total")


# %% test="total_hidden_length" points=3
@lesson.test("total", "Any length works")
def _(total):
    assert total([]) == 0 and total([1, 2, 3]) == 6, "A list of another length came out wrong."


# %% [markdown]
# Why did `//` lose the half?

# %% [markdown] answer="explain" points=2
# ### BEGIN SOLUTION
# It rounds down. One point for saying so, and one for naming `/`.
# ### END SOLUTION

# %%
lesson.progress()
