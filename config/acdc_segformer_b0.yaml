# NVIDIA's Cityscapes SegFormer-B0, at the size of the published Cityscapes-to-ACDC protocol.
# Add a profile from ACDC's clear reference frames: see docs/walks.md.
/**:
  ros__parameters:
    model: nvidia/segformer-b0-finetuned-cityscapes-1024-1024
    method: auto
    input_size: 960x540
