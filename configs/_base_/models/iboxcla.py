# The paper's decode head and losses. The recipe adds `data_preprocessor`, `backbone` and `neck`.
model = dict(
    type='WeakEncoderDecoder',
    decode_head=dict(type='IBoxCLAHead', channels=32, num_classes=2),
    losses=dict(
        ibox=dict(type='IBoxLoss'),
        cla=dict(type='CLALoss'),
        px=dict(type='TeacherMaskLoss'),
        # For masks, scribbles, tags and negative samples. They are zero on box labels.
        mask=dict(type='MaskLoss'),
        tag=dict(type='TagLoss'),
        absence=dict(type='AbsenceLoss'),
    ),
    predict_with='student',
)
