# The polyp dataset, with the transforms of the recipes that train on SAM's masks.
_base_ = './polyp.py'

load_prior = [*_base_.load_boxes, dict(type='BoxToPrior')]
size = (224, 224)
zoom = dict(type='RandomZoom', size=size, zoom=(0.65, 1.6))
