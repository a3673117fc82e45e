"""PCA-GA-HKSVM: principal components, then an SVM whose hybrid kernel a genetic search mixes."""

from vitalgate_training.methods.published.base import Chain, Stage
from vitalgate_training.methods.published.components import PrincipalComponents
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.published.tuned_svm import GeneticSvm
from vitalgate_training.methods.settings import like


class PcaGaHksvm(Chain):
    """For tables of symptoms and tests. The settings are those of its stages."""

    variance: float = like(PrincipalComponents, "variance")
    kernel: str = like(GeneticSvm, "kernel")
    degree: int = like(GeneticSvm, "degree")
    population: int = like(GeneticSvm, "population")
    generations: int = like(GeneticSvm, "generations")
    folds: int = like(GeneticSvm, "folds")
    max_rows: int = like(GeneticSvm, "max_rows")

    def _stages(self) -> list[Stage]:
        return [Standardizer(), self._stage(PrincipalComponents), self._stage(GeneticSvm)]
