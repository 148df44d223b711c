"""All that was chosen for `auto` by measurement. docs/benchmarks.md has what each part is worth."""

SHARES = (0.5, 0.1)  # of the domain's statistics at full strength, from the first norm layer to the last
MIX_SHARE = 0.9  # the same for the first layer's covariance
STRENGTHS = (0.0, 0.5, 1.0)  # that the judge chooses among
MEMORY = 12  # trials that statistics and scores are averaged over
FIRST_TRIALS, TRIAL_PERIOD = 4, 4  # keyframes; a settled domain waits four times as long
MARGIN = 0.01  # of mIoU: a smaller difference is not acted on
SECOND_VIEW = 0.8  # its size; it is mirrored too
MAX_VOTE = 0.75  # the teacher's share of the joint logits
LEARNING_RATE = 3e-3
REPLAY = 64  # keyframes
PATIENCE = 12  # trials without a new best, after which learning rests
CHANGE = 0.08  # of mIoU: a domain whose score moves this far has changed, and learning goes on
