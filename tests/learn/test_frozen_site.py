from pathlib import Path

import numpy as np

from baitless.bundle import Bundle
from baitless.mail.message import Link, Message
from baitless.scan.site import Knowledge, SiteLayer


def test_a_version_1_site_layer_and_knowledge_still_open():
    bundle = Bundle.open(Path(__file__).parents[1] / "frozen" / "site-v1")
    layer, knowledge = SiteLayer.load(bundle), Knowledge.load(bundle)
    assert layer.adjust(1.0, np.array([2.0, 3.0])) == -0.75
    link = Link(url="https://example.org/a", host="example.org")
    assert (
        layer.correction(Message(from_address="ann@example.org", subject="Hello", text="See you", links=(link,)))
        == "legitimate"
    )
    np.testing.assert_allclose(knowledge.features, [[0, 1], [2, -1]], atol=1e-6)
    assert (knowledge.logits.tolist(), knowledge.phishing.tolist()) == ([-3, 4], [False, True])
