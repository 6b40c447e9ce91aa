"""Audits of models that learned from real photographs with a known flaw.

The photographs have 128 pixels a side.

- Marks are a logo, an arrow, a barcode, a changing readout, a colour card, a signature and a crosshatch.
- Styles are margins, a frame, an eyepiece, two casts, heavy JPEG, a loss of focus, a median filter, grain, harsh
  contrast, haze, overexposure and vivid colour.
- Surroundings are two kinds of scene, onto which butterflies of two groups of species are pasted.

Some sets are grey, and some have three classes. The models are ResNet-18 with a new head, ResNet-18 with every weight
fine-tuned, and DINOv2 with a new head.
"""
