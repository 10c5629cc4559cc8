"""Where the public data files come from, and finding or downloading them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from sin.errors import SinError

_GITHUB = "https://raw.githubusercontent.com"
_MULAN = (
    f"{_GITHUB}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label/delicious"
)
_FLICKR = f"{_GITHUB}/sunnyttr/MATH/05208ea5678c7780af112dc8f632291c5a2e3594/dataset/flickr25k"
_DISASTERS = f"{_GITHUB}/rmunro/disaster_response_messages/1657e1c4e11acbfa56241d2b5cd627adbd989ca2"
_HINT3 = f"{_GITHUB}/hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7/dataset/v2"
_TWEETS = f"{_GITHUB}/anon7331/tweet_topicXL/2b5db0d017f8084db65741b7868c327d32a6231e/data"
_MEMD = f"{_GITHUB}/NUSTM/MEMD-ABSA/34dd1d96d716e076c6b3ac5cea35505a726155ba"

# Local path -> (address, SHA-256).
SOURCES = {
    "delicious/delicious-train.arff": (
        f"{_MULAN}/delicious-train.arff",
        "030186cdb542ebdd32052fcdbb1ebe30115b3a22518c1b4b198c45eb827aebe1",
    ),
    "delicious/delicious-test.arff": (
        f"{_MULAN}/delicious-test.arff",
        "2dfb01723a819914b0ca83361177ed413ce3f2169851d9f228d4692915d63944",
    ),
    "delicious/delicious.xml": (
        f"{_MULAN}/delicious.xml",
        "4e0c0f93c7d86a39b9fca4aaefaa00e9428f2c80277732dfbf03ca48e2c14da2",
    ),
    "mirflickr/all_tags.txt": (
        f"{_FLICKR}/all_tags.txt",
        "5cfd084879d6c7d5e0c8371aa9aa9bc09daf951ea6ae5472d1549c2b39bada93",
    ),
    "mirflickr/labels_annotation.txt": (
        f"{_FLICKR}/labels_annotation.txt",
        "e5a837932a3bfd7f963240000bf2a003187ac3a105eedc8aa76bebd85207bef8",
    ),
    "cooking/cooking.stackexchange.tar.gz": (
        "https://dl.fbaipublicfiles.com/fasttext/data/cooking.stackexchange.tar.gz",
        "49f2fc08801e2915c813f7d9f1f4f526a4a296efd54531c05d98459e5a331ca6",
    ),
    "clinc150/data_full.json": (
        f"{_GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/data_full.json",
        "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    ),
    "clinc150/domains.json": (
        f"{_GITHUB}/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/domains.json",
        "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
    ),
    "huffpost/huffpost.json": (
        f"{_GITHUB}/ws-jiang/MetaPrompter_public/dea17d573a5eb4f31b3366ba1fe88b1beb865c50"
        "/data/huffpost.json",
        "2485569669dd7ec5bf1e2f7468568a1d019faeb9941205bc9fb7edae93c488d6",
    ),
    "liu54/full.jsonl": (
        f"{_GITHUB}/tdopierre/ProtAugment/4233bbae0d7544e632692c4d2c185b2ed2a19eef"
        "/data/Liu/full.jsonl",
        "d4860503f63e87874c6b385e5e70bcc38d4d247f03a86d99047de7a182923b38",
    ),
    "stackfaq/stackExchange-FAQ.xml": (
        f"{_GITHUB}/ML-Recipes/BERT-FAQ/3c184030c1819b462e29f665465ab4968657440e"
        "/data/StackFAQ/stackExchange-FAQ.xml",
        "9cd0376aa5fb8f19934d4862d1b67e80b5832dc56bdac2e1586d491e6a63b316",
    ),
    "robotics/robotics.csv": (
        f"{_GITHUB}/Jaspereclipse/kaggle-transfer-learning-on-stack-exchange-tags"
        "/9c94959526ae0e0534cc2cae5a63cfebfc79f091"
        "/data/train/robotics.csv",
        "7317017581ab35aa62a3ee716fba6c048d3c4c6a4ed233d72fe84a4303fd79df",
    ),
    "travel/travel.csv": (
        f"{_GITHUB}/mike-camp/stack-exchange-data-analysis"
        "/f0b9e5147931686765c91d70fce797a6804d7e4b"
        "/data/travel.csv",
        "4f0ae119d930d538f732ff1c47824c4250f7f51888c9dcc2546c593f154535a2",
    ),
    "emotions/en-annotated.tsv": (
        f"{_GITHUB}/Helsinki-NLP/XED/76666d251f147cf518071bef4f8415dab6b96115"
        "/AnnotatedData/en-annotated.tsv",
        "26ac0254fbdb8b09cf2b00d44041d9084ece31bd200ae7c0e0662fbd8b037d98",
    ),
    "corefx/corefx-issues-train.tsv": (
        f"{_GITHUB}/dotnet/machinelearning-samples/427ccb68ab1da8f0600bf7653b5158ec1f04c3cb"
        "/samples/CLI/MulticlassClassification_CLI/corefx-issues-train.tsv",
        "ca82f0c01da9d8009bac9434e7a59443791939b916cacf276dedcd0ab1701230",
    ),
    "threats/single_label.json": (
        f"{_GITHUB}/center-for-threat-informed-defense/tram"
        "/f29793d8d665f7f552898696e00065ef24a29a20"
        "/data/tram2-data/single_label.json",
        "7f9966dd8647e777e28e02aa08d7a38499f4b6ba5682a2366508a7b63b82cc0f",
    ),
    "films/movies-2010s.json": (
        f"{_GITHUB}/prust/wikipedia-movie-data/91ae721d3672e8ef4f15b213c763a634250ef61a"
        "/movies-2010s.json",
        "e218edfdd8453cdd938fcb8b07b6b177474b3b18361e3422fdd6480d7e3bf9f9",
    ),
    "tweets/en_1000.jsonl": (
        f"{_TWEETS}/en/en_1000.jsonl",
        "50fac2b99c5584be2a44afc31612dfa6234f1e267bc1648a0feeda76af9ffdb8",
    ),
    "tweets/es_1000.jsonl": (
        f"{_TWEETS}/es/es_1000.jsonl",
        "bb931e16b4263c5ceb25b522050c682a8244627181d217c5dd9410edb4ec1949",
    ),
    "tweets/gr_1000.jsonl": (
        f"{_TWEETS}/gr/gr_1000.jsonl",
        "5297b80fe4f6b26ddc0d284a271585b668ac0af59f89bf3bb4d661764cf91030",
    ),
    "tweets/ja_1000.jsonl": (
        f"{_TWEETS}/ja/ja_1000.jsonl",
        "d00a399ea0d06c62c569adc6c2bcdcf2e893f94c3627012b254f520a646e6081",
    ),
    "disasters/disaster_response_test.csv": (
        f"{_DISASTERS}/disaster_response_test.csv",
        "566402713139ad7c910737cf5f18f3fef9ba6cc711b6aa5054c65e3fa0ecfc48",
    ),
    "disasters/disaster_response_validation.csv": (
        f"{_DISASTERS}/disaster_response_validation.csv",
        "2c6d4424e812b068ca2486a3c1b35bc0aea445643d922657e3023ae60387bc0b",
    ),
    "clothing/Train.json": (
        f"{_MEMD}/MEMD_ABSA_Dataset/Clothing/Train.json",
        "f6c960f9f3e11cbe790c7852679f5c2bfb77e7efdf4136369e85f01bf72a1b80",
    ),
    "clothing/Test.json": (
        f"{_MEMD}/MEMD_ABSA_Dataset/Clothing/Test.json",
        "995b727956bb9c89399c3c73995212133c8d173445595b0dc164e9a1e961142d",
    ),
    "hint3/powerplay11_train.csv": (
        f"{_HINT3}/train/powerplay11_train.csv",
        "16847d06e62244ef902fe62a61261e8daec61d14335e535fcddf1752a8c8449b",
    ),
    "hint3/powerplay11_test.csv": (
        f"{_HINT3}/test/powerplay11_test.csv",
        "a2d5d03202e8ca116444162560647d0a7633c622fa782c09fe5cb7e196d462a9",
    ),
    "hint3/curekart_train.csv": (
        f"{_HINT3}/train/curekart_train.csv",
        "99620b357d20801cbbebe2823d606d1afecd9414074d97a7386aaf2493f8911f",
    ),
    "hint3/curekart_test.csv": (
        f"{_HINT3}/test/curekart_test.csv",
        "47bf651cafa8b8f476ca4bea3052ee9a29c5bc6a4d841f2162f12ad16064f5a0",
    ),
    "hint3/sofmattress_train.csv": (
        f"{_HINT3}/train/sofmattress_train.csv",
        "0addf4dc4b9df1e71509da5318d5a9f6e9a5d6eb98b9584d55cab3da7badf4b1",
    ),
    "hint3/sofmattress_test.csv": (
        f"{_HINT3}/test/sofmattress_test.csv",
        "9c4746f7cf445b5db276260e1c05b9e7b102fa2bca0ce1ace20f51df0ba53aae",
    ),
}


@dataclass(frozen=True)
class DataStore:
    """Where the data files are kept: the user's `folder`, and a cache under `home`."""

    folder: Path | None
    home: Path

    def find(self, name: str) -> Path:
        """Return the path of a file in `SOURCES`, downloaded if need be, and verify it."""
        address, expected = SOURCES[name]
        cache = self.home / "data"
        for folder in filter(None, [self.folder, cache]):
            if (path := folder / name).is_file():
                if hashlib.sha256(path.read_bytes()).hexdigest() != expected:
                    raise SinError(f"{path} has the wrong SHA-256: replace it with {address}")
                return path
        import pooch

        path = cache / name
        try:
            return Path(pooch.retrieve(address, expected, fname=path.name, path=path.parent))
        except (OSError, ValueError) as error:
            raise SinError(
                f"cannot download {path.name} ({type(error).__name__}): "
                f"fetch {address} and put it in {((self.folder or cache) / name).parent}"
            ) from error
