"""All that was chosen for `auto` by measurement. docs/benchmarks.md has what each part is worth."""

SHARES = (0.9, 0.5, 0.1)  # of the domain at full strength: in the channel mix, the first norm layer and the last
STRENGTHS = (0.0, 0.5, 1.0)  # that the judge chooses among
TRIAL_PERIOD = 4  # so many trials at first, then one in so many keyframes, and once settled so many times fewer
MEMORY = 12  # trials that statistics and scores are averaged over
LONG_MEMORY = 32  # the same for the vote's share, which is noisier. As many without a new best settle a domain
MARGIN = 0.01  # of mIoU: a smaller difference is not acted on
SIGNIFICANCE = 1.5  # standard errors by which a strength must lead, where there is no teacher to ask
CHANGE = 0.08  # of mIoU: a domain whose score moves this far has changed, and learns again
RARE = 0.005  # a class with a smaller share of the pixels counts for less
SECOND_VIEW = 0.8  # the size of the mirror image that unrest is measured with
ADVANTAGE = (1.25, 2.0)  # the teacher's over the network, in odds: from no vote to the largest
MAX_VOTE = 0.75  # the teacher's share of the joint logits
STRIP = (1 / 3, 256)  # of a frame's width that a step sees, and the least in pixels
LEARNING_RATE = 3e-3
SHALLOW = 0.3  # the share of the norm layers that learn without a teacher
