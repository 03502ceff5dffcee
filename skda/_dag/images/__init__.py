"""The paper's model of images: one conditional GAN under the label."""
