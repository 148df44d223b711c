"""mmsegmentation's SegFormer and DeepLabV3+, built under that library's keys, which need not be installed."""
