# Table 3, "Mask": the same network, trained on the ground-truth masks with BCE plus Dice.
_base_ = './paper.py'

model = dict(losses=dict(ibox=None, cla=None, px=None))
train_dataloader = dict(dataset=dict(mask_share=1.0))
