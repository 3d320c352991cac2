# Alternating label assignment and SVM fitting.
train_cfg = dict(type='MaxMarginLoop', max_epochs=2, cost=0.05, transductive=False)
# mmengine requires an optimizer, which this loop never steps.
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=0))
