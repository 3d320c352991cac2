Collections:
- Name: IBoxCLA
  README: docs/results.md
- Name: Max-margin
  README: docs/results.md
Models:
- Name: best
  In Collection: IBoxCLA
  Config: configs/iboxcla/best.py
  Metadata:
    Command: iboxcla train data/polyp/TrainDataset --labels boxes --negatives data/polyp-free/train --recipe best
    Resources: 2 thread(s) of AMD EPYC, torch.float32
  Results:
  - Task: Semantic Segmentation
    Dataset: CVC-300, CVC-ClinicDB, CVC-ColonDB, Kvasir
    Metrics:
      Dice: 0.7782
      mDice: 0.8543
      mIoU: 0.7806
- Name: fast
  In Collection: IBoxCLA
  Config: configs/iboxcla/fast.py
  Metadata:
    Command: iboxcla train data/polyp/TrainDataset --labels boxes --negatives data/polyp-free/train
    Resources: 2 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: CVC-300, CVC-ClinicDB, CVC-ColonDB, Kvasir
    Metrics:
      Dice: 0.7519
      mDice: 0.8357
      mIoU: 0.7562
- Name: fast_boxes_alone
  In Collection: IBoxCLA
  Config: configs/iboxcla/fast.py
  Metadata:
    Command: iboxcla train data/polyp/TrainDataset --labels boxes
    Resources: 2 thread(s) of AMD EPYC, torch.float32
  Results:
  - Task: Semantic Segmentation
    Dataset: CVC-300, CVC-ClinicDB, CVC-ColonDB, Kvasir
    Metrics:
      Dice: 0.8433
      mDice: 0.8398
      mIoU: 0.7614
- Name: msrc_boxes
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels boxes
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 80.87
      mAcc: 91.52
      aAcc: 90.84
- Name: msrc_masks
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels masks
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 83.07
      mAcc: 91.97
      aAcc: 91.82
- Name: msrc_points
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels points
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 80.8
      mAcc: 91.28
      aAcc: 90.7
- Name: msrc_scribbles
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels scribbles
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 82.14
      mAcc: 91.72
      aAcc: 91.52
- Name: msrc_tags
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels tags --cfg-options model.test_mode=one_against_all
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 76.79
      mAcc: 89.95
      aAcc: 88.81
- Name: msrc_tags_ilt
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels tags
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 74.81
      mAcc: 88.33
      aAcc: 87.59
- Name: msrc_tags_ilt_transductive
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels tags --cfg-options train_cfg.transductive=True
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 75.11
      mAcc: 88.42
      aAcc: 87.63
- Name: msrc_tags_transductive
  In Collection: Max-margin
  Config: configs/maxmargin/msrc21_tags.py
  Metadata:
    Command: iboxcla train data/msrc21 --recipe maxmargin --labels tags --cfg-options model.test_mode=one_against_all --cfg-options train_cfg.transductive=True
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: MSRC-21
    Metrics:
      mIoU: 77.26
      mAcc: 90.18
      aAcc: 89.0
- Name: realtime
  In Collection: IBoxCLA
  Config: configs/iboxcla/realtime.py
  Metadata:
    Command: iboxcla train data/polyp/TrainDataset --labels boxes --negatives data/polyp-free/train --recipe realtime
    Resources: 1 thread(s) of AMD EPYC, torch.bfloat16
  Results:
  - Task: Semantic Segmentation
    Dataset: CVC-300, CVC-ClinicDB, CVC-ColonDB, Kvasir
    Metrics:
      Dice: 0.7206
      mDice: 0.8071
      mIoU: 0.7288
- Name: realtime_cnn
  In Collection: IBoxCLA
  Config: configs/iboxcla/realtime_cnn.py
  Metadata:
    Command: iboxcla train data/polyp/TrainDataset --labels boxes --negatives data/polyp-free/train --recipe configs/iboxcla/realtime_cnn.py
    Resources: 2 thread(s) of AMD EPYC, torch.float32
  Results:
  - Task: Semantic Segmentation
    Dataset: CVC-300, CVC-ClinicDB, CVC-ColonDB, Kvasir
    Metrics:
      Dice: 0.6096
      mDice: 0.8036
      mIoU: 0.7218
