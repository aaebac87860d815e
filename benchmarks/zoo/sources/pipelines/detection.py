"""Detectors, with the decoding of their boxes and points."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

from benchmarks.zoo.sources.pipelines.layers import HEIGHT, WIDTH, convnet, encoder, mlp
from benchmarks.zoo.subject import BATCH, Input, Size, between

IMAGES = Input("images", (BATCH, 3, HEIGHT, WIDTH))
ONE_IMAGE = Input("image", (3, HEIGHT, WIDTH), between(0, 1))


def backbone() -> nn.Module:
    body = convnet(3, 8, 16, 32)
    body.out_channels = 32
    return body


class Yolo(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = backbone(), nn.Conv2d(32, 4 + 5, 1)

    def forward(self, image: Tensor) -> Tensor:
        raw = self.head(self.body(image[None]))[0]
        rows, columns = torch.meshgrid(torch.arange(raw.shape[1]), torch.arange(raw.shape[2]), indexing="ij")
        centres = (raw[:2].sigmoid() + torch.stack([columns, rows])) * 8
        boxes = torch.cat([centres, raw[2:4].exp() * 24]).flatten(1).T
        scores, labels = raw[4:].sigmoid().flatten(1).max(0)
        found = torch.cat([ops.box_convert(boxes, "cxcywh", "xyxy"), scores[:, None], labels[:, None].float()], 1)
        found = found[scores > 0.5]
        return found[ops.nms(found[:, :4] + found[:, 5:] * 4096, found[:, 4], 0.45)[:100]]


class FasterRcnn(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.detector = detection.FasterRCNN(
            backbone(),
            min_size=64,
            max_size=96,
            rpn_anchor_generator=AnchorGenerator(((16, 32),), ((0.5, 1.0),)),
            rpn_pre_nms_top_n_test=50,
            rpn_post_nms_top_n_test=20,
            box_roi_pool=ops.MultiScaleRoIAlign(["0"], 3, 2),
            box_head=TwoMLPHead(32 * 9, 32),
            box_predictor=FastRCNNPredictor(32, 4),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.detector([image])[0].values())


class RetinaNet(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        anchors = AnchorGenerator(((16, 32),), ((1.0,),))
        self.detector = detection.RetinaNet(
            backbone(), 3, min_size=64, max_size=96, anchor_generator=anchors, score_thresh=0.005, topk_candidates=50
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.detector([image])[0].values())


class CenterNet(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.offsets = convnet(3, 8, 16), nn.Conv2d(16, 18, 3, padding=1)
        self.deform, self.head = ops.DeformConv2d(16, 16, 3, padding=1), nn.Conv2d(16, 3 + 2, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.body(images)
        heat, sizes = self.head(self.deform(features, self.offsets(features))).split([3, 2], 1)
        heat = heat.sigmoid()
        scores, places = (heat * (F.max_pool2d(heat, 3, 1, 1) == heat)).flatten(1).topk(10)
        sizes = sizes.flatten(2).repeat(1, 1, 3)
        return scores, places, sizes.gather(2, places[:, None].expand(-1, 2, -1))


class QueryDetector(nn.Module):
    inputs = (IMAGES,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.mix, self.head = backbone(), encoder(32), mlp(32, 32, 4 + 6)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        tokens = self.head(self.mix(self.body(images).flatten(2).transpose(1, 2)))
        scores, labels = tokens[..., 4:].softmax(-1)[..., :-1].max(-1)
        keep = scores > scores.mean(1, keepdim=True)
        return tokens[..., :4].sigmoid()[keep], scores[keep], labels[keep], keep.sum(1)


class RegionClassifier(nn.Module):
    inputs = (ONE_IMAGE, Input("corners", (Size("regions", 1, 6, 32), 4), between(1, 15)))

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 16), mlp(16 * 9, 32, 5)

    def forward(self, image: Tensor, corners: Tensor) -> Tensor:
        boxes = torch.cat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)
        return self.head(ops.roi_pool(self.body(image[None]), [boxes], 3, 0.25).flatten(1)).softmax(1)


class MatrixNms(nn.Module):
    """SOLOv2's masks from predicted kernels."""

    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 16), nn.Conv2d(16, 17, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(image[None])
        grid = self.head(F.interpolate(features, (6, 6), mode="bilinear"))[0].flatten(1).T
        scores = grid[:, 0].sigmoid()
        keep = scores >= scores.mean()
        scores, order = scores[keep].sort(descending=True)
        masks = F.conv2d(features, grid[keep][order, 1:, None, None])[0].sigmoid()
        flat = masks.flatten(1)
        overlap = flat @ flat.T
        iou = (overlap / (flat.sum(1) + flat.sum(1)[:, None] - overlap)).triu(1)
        return masks, scores * torch.exp(-2 * (iou**2 - iou.amax(0)[:, None] ** 2)).amin(0)


class Keypoints(nn.Module):
    inputs = (ONE_IMAGE,)

    def __init__(self) -> None:
        super().__init__()
        self.body, self.head = convnet(3, 8, 16, stride=1), nn.Conv2d(16, 1 + 8, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.head(self.body(image[None]))
        heat = maps[:, 0]
        peaks = torch.nonzero((F.max_pool2d(heat[None], 5, 1, 2) == heat)[0, 0])
        order = heat[0, peaks[:, 0], peaks[:, 1]].argsort(descending=True)[:64]
        places = peaks[order].flip(1).float()
        descriptors = F.grid_sample(maps[:, 1:], (places / 64 - 1)[None, None], mode="bicubic", align_corners=True)
        return places, F.normalize(descriptors[0, :, 0].T)


PIPELINES = (Yolo, FasterRcnn, RetinaNet, CenterNet, QueryDetector, RegionClassifier, MatrixNms, Keypoints)
