import random
import uuid

import pytest

from lookalike.sources.names import date_in_name


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("IMG-20180203-WA0012.jpg", "2018-02-03"),
        ("WhatsApp Image 2018-02-03 at 14.05.06 (1).jpeg", "2018-02-03T14:05:06"),
        ("PXL_20210203_140506789.MP.jpg", "2021-02-03T14:05:06"),
        ("Screenshot_20180203-140506_Maps.png", "2018-02-03T14:05:06"),
        ("Screenshot_2018-02-03-14-05-06-123_com.app.jpg", "2018-02-03T14:05:06"),
        ("Screen Shot 2018-02-03 at 2.05.06\u202fPM.png", "2018-02-03T14:05:06"),
        ("Screenshot 2018-02-03 at 12.05.06 AM.png", "2018-02-03T00:05:06"),
        ("Bildschirmfoto 2018-02-03 um 14.05.06.png", "2018-02-03T14:05:06"),
        ("Screenshot 2018-02-03 140506.png", "2018-02-03T14:05:06"),
        ("20180203_140506.jpg", "2018-02-03T14:05:06"),
        ("20180203_140506000_iOS.heic", "2018-02-03T14:05:06"),
        ("IMG20180203140506.jpg", "2018-02-03T14:05:06"),
        ("00000IMG_00000_BURST20180203140506789_COVER.jpg", "2018-02-03T14:05:06"),
        ("photo_2018-02-03_14-05-06.jpg", "2018-02-03T14:05:06"),
        ("WP_20140203_001.jpg", "2014-02-03"),
        ("1968-07-21 wedding.tif", "1968-07-21"),
        ("Party 23.02.2018.jpg", "2018-02-23"),
        *[(name, None) for name in ("IMG_2018.jpg", "20180203.jpg", "SKU20180203.jpg", "order-20180203-front.jpg")],
        *[(name, None) for name in ("03-02-2018.jpg", "2018-02-30.jpg", "IMG_20181301_140506.jpg", "2098-02-03.jpg")],
        *[(name, None) for name in ("2018-02-03 to 2018-02-09.jpg", "FB_IMG_1517666706000.jpg", "2018020314_a3.jpg")],
        ("12018-02-03.jpg", None),
        ("2018-02-031.jpg", None),
    ],
)
def test_only_an_unambiguous_date_is_read(name, taken):
    assert date_in_name(name).get("taken") == taken


def test_random_ids_have_no_date():
    generator = random.Random(0)
    for _ in range(2000):
        random_id = uuid.UUID(int=0x20180203 << 96 | generator.getrandbits(96))
        for name in (random_id, generator.getrandbits(60), f"{generator.getrandbits(128):x}"):
            assert date_in_name(f"{name}.jpg") == {}
