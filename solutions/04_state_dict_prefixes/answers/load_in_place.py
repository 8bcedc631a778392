"""Model-written answers to `load_in_place`."""

# %%
import copy

from torch import nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present


# %% right="own_loop"
def load_in_place(model, state_dict):
    return model.load_state_dict({k.removeprefix("module."): v for k, v in state_dict.items()})


# %% right="deep_copy_and_assign"
def load_in_place(model, state_dict):
    state_dict = copy.deepcopy(state_dict)
    consume_prefix_in_state_dict_if_present(state_dict, prefix="module.")
    print(model.load_state_dict(state_dict, assign=True))
    return model


# %% right="wraps_when_needed"
def load_in_place(model, state_dict):
    wrapped = any(key.startswith("module.") for key in state_dict)
    (nn.DataParallel(model) if wrapped else model).load_state_dict(state_dict)


# %% right="shallow_copy"
def load_in_place(model, state_dict):
    mine = copy.copy(state_dict)
    consume_prefix_in_state_dict_if_present(mine, "module.")
    model.load_state_dict(mine)


# %% wrong="edits_the_callers_dict" diagnosis="changes_input"
def load_in_place(model, state_dict):
    consume_prefix_in_state_dict_if_present(state_dict, "module.")
    model.load_state_dict(state_dict)


# %% wrong="still_assigns" diagnosis="loads_none"
def load_in_place(model, state_dict):
    state_dict = consume_prefix_in_state_dict_if_present(dict(state_dict), "module.")
    model.load_state_dict(state_dict)


# %% wrong="loads_the_original" diagnosis="prefix_remains"
def load_in_place(model, state_dict):
    consume_prefix_in_state_dict_if_present(dict(state_dict), "module.")
    model.load_state_dict(state_dict)


# %% wrong="only_not_strict" diagnosis="prefix_remains"
def load_in_place(model, state_dict):
    model.load_state_dict(state_dict, strict=False)


# %% wrong="prefix_without_dot" diagnosis="mangled_keys"
def load_in_place(model, state_dict):
    renamed = dict(state_dict)
    consume_prefix_in_state_dict_if_present(renamed, "module")
    model.load_state_dict(renamed)


# %% wrong="replace_loop" diagnosis="mangled_keys"
def load_in_place(model, state_dict):
    model.load_state_dict({k.replace("module.", ""): v for k, v in state_dict.items()})


# %% wrong="never_loads" diagnosis="not_loaded"
def load_in_place(model, state_dict):
    renamed = dict(state_dict)
    consume_prefix_in_state_dict_if_present(renamed, "module.")
    return renamed


# %% wrong="not_strict_as_well" diagnosis="silent_mismatch"
def load_in_place(model, state_dict):
    renamed = dict(state_dict)
    consume_prefix_in_state_dict_if_present(renamed, "module.")
    model.load_state_dict(renamed, strict=False)


# %% wrong="cuts_seven_letters" diagnosis="mangled_keys" fitted=true
def load_in_place(model, state_dict):
    model.load_state_dict({key[7:]: value for key, value in state_dict.items()})


# %% wrong="always_wraps" diagnosis="not_loaded" fitted=true
def load_in_place(model, state_dict):
    nn.DataParallel(model).load_state_dict(state_dict)


# %% wrong="drops_extra_keys" diagnosis="silent_mismatch" fitted=true
def load_in_place(model, state_dict):
    renamed = {key.removeprefix("module."): value for key, value in state_dict.items()}
    model.load_state_dict({k: v for k, v in renamed.items() if k in model.state_dict()})
