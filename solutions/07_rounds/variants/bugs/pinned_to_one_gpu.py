from variants.pieces import Bug, Guise

_FORWARD = "def forward(self, x):"
_FAILS = "All is well on one GPU. With two it still trains, but `$predict` fails."

BUG = Bug(
    topic="A model that works on one GPU and not on two",
    lesson=2,
    promise="two_gpus",
    probe="The error names a replica. Think of `forward` as that replica runs it: on which "
    "device, and with which `self`?",
    why="`nn.DataParallel` gives each GPU a replica, with copies of the registered weights and "
    "buffers. Everything else is shared with the original, or is missing.",
    spoils=("counts",),
    guises=(
        Guise(
            "input_moved",
            "loud",
            {_FORWARD: f"{_FORWARD}\n        x = x.to(DEVICE)"},
            _FAILS,
            "Where is `x` when it reaches the second replica, and where is it a line later?",
            repairs={
                "follows a weight": {"x = x.to(DEVICE)": "x = x.to(self.$head.weight.device)"}
            },
        ),
        Guise(
            "first_parameter",
            "loud",
            {_FORWARD: f"{_FORWARD}\n        x = x.to(next(self.parameters()).device)"},
            _FAILS,
            "Print `list(self.parameters())` inside `forward`.",
        ),
        Guise(
            "made_on_the_first",
            "loud",
            {"torch.zeros_like(h)": "torch.zeros(h.shape, device=DEVICE)"},
            _FAILS,
            "`forward` makes a tensor of its own. Where, and where is the replica?",
            repairs={"follows the input": {"device=DEVICE)": "device=x.device)"}},
        ),
        Guise(
            "constant_on_the_first",
            "loud",
            {'self.register_buffer("$taper", …)': "self.$taper = ….to(DEVICE)"},
            _FAILS,
            "Which of the model's tensors does a replica get a copy of?",
        ),
    ),
    repairs={
        "names the devices": {
            "DataParallel($model)": "DataParallel($model, list(range(torch.cuda.device_count())))"
        }
    },
    evasions={
        "uses one GPU": {"DataParallel($model)": "DataParallel($model, device_ids=[0])"},
        "drops DataParallel": {"nn.DataParallel($model)": "$model"},
    },
)
