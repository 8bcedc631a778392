"""The words that a student may get for each `$name`."""

NAMES = {
    # Each begins with a letter of "module.", which `lstrip` would eat.
    "stem": ["encoder", "embed", "entry", "lift", "lower", "opening"],
    "neck": ["neck", "project", "bridge", "squash"],
    "hidden": ["hidden", "blocks", "stack", "trunk", "stages", "core"],
    "head": ["head", "readout", "top", "final", "scorer", "tail"],
    "gain": ["gain", "gamma", "strength", "alpha"],
    "taper": ["taper", "ramp", "falloff", "profile"],
    "seen": ["seen", "n_examples", "tally", "rows_seen"],
    "make_batch": ["make_batch", "sample", "get_batch", "draw_batch", "next_batch"],
    "loss_of": ["loss_of", "criterion", "objective", "loss_fn", "batch_loss", "get_loss"],
    "penalty": ["penalty", "l2_term", "regulariser", "weight_cost"],
    "make_optimizer": ["make_optimizer", "optimizer_for", "get_optimizer", "new_optimizer"],
    "build": ["build", "set_up", "initialise", "prepare", "create"],
    "train_step": ["train_step", "update", "learn", "train_on", "fit_batch", "take_step"],
    "save": ["save", "save_run", "dump", "snapshot"],
    "resume": ["resume", "restore", "load_run", "pick_up"],
    "fit": ["fit", "tune", "keep_best", "refine"],
    "replace_head": ["replace_head", "new_task", "reset_output", "start_transfer"],
    "load_pretrained": ["load_pretrained", "warm_start", "load_weights", "from_cluster"],
    "predict": ["predict", "score", "infer", "serve"],
    "Trainer": ["Trainer", "Experiment", "Runner", "Job", "Pipeline"],
    "Agent": ["Agent", "Learner", "OfferAgent", "Player"],
}
