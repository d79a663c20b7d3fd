"""Every name that a pickle of 0.1.0 or 0.2.0 can hold, and where it is today.

For each old file: today's places, each with the names that went there. `old=new` marks a name that
changed. The places are public or in `tinyreg._pickled`, so moving a file needs no change here.
"""

OLD_PATHS: dict[str, dict[str, dict[str, str]]] = {
    "0.2.0": {
        "_tensor": {"tinyreg": "Tensor"},
        "autograd.checks": {"tinyreg.autograd": "GradcheckError gradcheck gradgradcheck"},
        "autograd.engine": {"tinyreg.autograd": "backward grad"},
        "autograd.function": {"tinyreg._pickled": "Context", "tinyreg.autograd": "Function"},
        "autograd.graph": {"tinyreg._pickled": "Hook"},
        "autograd.modes": {
            "tinyreg": "enable_grad inference_mode is_grad_enabled no_grad set_grad_enabled"
        },
        "compat.averaging": {
            "tinyreg.optim.swa_utils": "AveragedModel SWALR get_ema_avg_fn get_ema_multi_avg_fn "
            "update_bn"
        },
        "compat.derivatives": {"tinyreg.autograd.functional": "hessian hvp jacobian jvp vjp"},
        "compat.precision": {
            "tinyreg": "GradScaler autocast",
            "tinyreg.cuda.amp": "cuda_autocast=autocast",
        },
        "compat.pure": {"tinyreg.func": "functional_call grad grad_and_value vmap"},
        "compat.stubs": {
            "tinyreg.autograd": "Variable detect_anomaly set_detect_anomaly",
            "tinyreg.cuda": "_no_gpu=current_device",
            "tinyreg": "are_deterministic_algorithms_enabled compile get_default_device "
            "get_float32_matmul_precision get_num_interop_threads is_autocast_enabled "
            "set_default_device set_float32_matmul_precision set_flush_denormal "
            "set_num_interop_threads use_deterministic_algorithms",
        },
        "compat.utilities": {
            "tinyreg.testing": "assert_close",
            "tinyreg.utils.checkpoint": "checkpoint",
            "tinyreg": "dropout",
            "tinyreg.random": "fork_rng",
            "tinyreg._pickled": "once_differentiable",
        },
        "distributions.classes": {"tinyreg.distributions": "Categorical OneHotCategorical"},
        "distributions.continuous": {
            "tinyreg.distributions": "Exponential Gumbel Laplace LogNormal Normal Uniform"
        },
        "distributions.discrete": {
            "tinyreg.distributions": "Bernoulli Binomial Poisson RelaxedBernoulli"
        },
        "distributions.distribution": {"tinyreg.distributions": "Distribution Independent"},
        "distributions.gammas": {"tinyreg.distributions": "Beta Dirichlet Gamma"},
        "distributions.kl": {"tinyreg.distributions": "kl_divergence register_kl"},
        "distributions.mixtures": {"tinyreg.distributions": "MixtureSameFamily StudentT"},
        "distributions.multivariate": {"tinyreg.distributions": "MultivariateNormal"},
        "linalg": {
            "tinyreg.linalg": "Eigen LeastSquares LogDeterminant QR SVD TransposedSVD cholesky "
            "cross det eigh eigvalsh inv logdet lstsq matrix_norm matrix_power "
            "matrix_rank norm pinv qr slogdet solve solve_triangular svd "
            "svd_with_v vector_norm"
        },
        "nn.functional.activations": {
            "tinyreg.nn.functional": "celu elu gelu hardshrink hardsigmoid hardswish hardtanh "
            "leaky_relu logsigmoid mish relu relu6 rrelu selu silu "
            "softplus softshrink softsign tanhshrink threshold"
        },
        "nn.functional.attention": {"tinyreg.nn.functional": "scaled_dot_product_attention"},
        "nn.functional.axiswise": {
            "tinyreg.nn.functional": "glu gumbel_softmax log_softmax prelu softmax softmin"
        },
        "nn.functional.binary": {
            "tinyreg.nn.functional": "binary_cross_entropy binary_cross_entropy_with_logits "
            "multilabel_soft_margin_loss soft_margin_loss"
        },
        "nn.functional.classification": {"tinyreg.nn.functional": "cross_entropy nll_loss one_hot"},
        "nn.functional.convolution": {
            "tinyreg.nn.functional": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
            "conv_transpose3d"
        },
        "nn.functional.dropouts": {
            "tinyreg.nn.functional": "alpha_dropout dropout dropout1d dropout2d dropout3d "
            "feature_alpha_dropout"
        },
        "nn.functional.embeddings": {"tinyreg.nn.functional": "embedding embedding_bag"},
        "nn.functional.grids": {"tinyreg.nn.functional": "affine_grid grid_sample"},
        "nn.functional.margins": {
            "tinyreg.nn.functional": "cosine_embedding_loss hinge_embedding_loss "
            "margin_ranking_loss multi_margin_loss multilabel_margin_loss "
            "triplet_margin_loss triplet_margin_with_distance_loss"
        },
        "nn.functional.normalization": {
            "tinyreg.nn.functional": "batch_norm group_norm instance_norm layer_norm "
            "local_response_norm rms_norm"
        },
        "nn.functional.pooling": {
            "tinyreg.nn.functional": "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
            "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d "
            "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d "
            "max_pool3d max_unpool1d max_unpool2d max_unpool3d"
        },
        "nn.functional.regression": {
            "tinyreg.nn.functional": "gaussian_nll_loss huber_loss kl_div l1_loss mse_loss "
            "poisson_nll_loss smooth_l1_loss"
        },
        "nn.functional.shuffles": {"tinyreg.nn.functional": "pixel_shuffle pixel_unshuffle"},
        "nn.functional.spatial": {"tinyreg.nn.functional": "fold interpolate pad unfold"},
        "nn.functional.vectors": {
            "tinyreg.nn.functional": "bilinear cosine_similarity normalize pairwise_distance pdist"
        },
        "nn.hooks": {"tinyreg._pickled": "_WithOptions"},
        "nn.init": {
            "tinyreg.nn.init": "calculate_gain constant_ dirac_ eye_ kaiming_normal_ "
            "kaiming_uniform_ normal_ ones_ orthogonal_ sparse_ trunc_normal_ "
            "uniform_ xavier_normal_ xavier_uniform_ zeros_"
        },
        "nn.layers.activations": {
            "tinyreg.nn": "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU "
            "LogSigmoid LogSoftmax Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid "
            "Softmax Softmax2d Softmin Softplus Softshrink Softsign Tanh Tanhshrink "
            "Threshold"
        },
        "nn.layers.attention": {"tinyreg.nn": "MultiheadAttention"},
        "nn.layers.batch_norm": {
            "tinyreg._pickled": "BatchNorm _InstanceNorm",
            "tinyreg.nn": "BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm1d InstanceNorm2d "
            "InstanceNorm3d LazyBatchNorm1d LazyBatchNorm2d SyncBatchNorm",
        },
        "nn.layers.cells": {"tinyreg.nn": "GRUCell LSTMCell RNNCell RNNCellBase"},
        "nn.layers.containers": {
            "tinyreg.nn": "DataParallel ModuleDict ModuleList ParameterDict ParameterList "
            "Sequential"
        },
        "nn.layers.convolution": {
            "tinyreg.nn": "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d "
            "LazyConv1d LazyConv2d LazyConvTranspose1d LazyConvTranspose2d",
            "tinyreg._pickled": "Convolution",
        },
        "nn.layers.dropout": {
            "tinyreg.nn": "AlphaDropout Dropout Dropout1d Dropout2d Dropout3d FeatureAlphaDropout",
            "tinyreg._pickled": "_Dropout",
        },
        "nn.layers.embedding": {"tinyreg.nn": "Embedding EmbeddingBag"},
        "nn.layers.linear": {"tinyreg.nn": "Bilinear Flatten Identity LazyLinear Linear Unflatten"},
        "nn.layers.losses": {
            "tinyreg.nn": "BCELoss BCEWithLogitsLoss CosineEmbeddingLoss CosineSimilarity "
            "CrossEntropyLoss GaussianNLLLoss HingeEmbeddingLoss HuberLoss KLDivLoss "
            "L1Loss MSELoss MarginRankingLoss MultiLabelMarginLoss "
            "MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss PairwiseDistance "
            "PoissonNLLLoss SmoothL1Loss SoftMarginLoss TripletMarginLoss "
            "TripletMarginWithDistanceLoss",
            "tinyreg._pickled": "_Loss _WeightedLoss",
        },
        "nn.layers.normalization": {"tinyreg.nn": "GroupNorm LayerNorm LocalResponseNorm RMSNorm"},
        "nn.layers.pooling": {
            "tinyreg.nn": "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d "
            "AdaptiveMaxPool2d AdaptiveMaxPool3d AvgPool1d AvgPool2d AvgPool3d "
            "MaxPool1d MaxPool2d MaxPool3d MaxUnpool1d MaxUnpool2d MaxUnpool3d"
        },
        "nn.layers.recurrent": {"tinyreg.nn": "GRU LSTM RNN RNNBase"},
        "nn.layers.spatial": {
            "tinyreg.nn": "CircularPad1d CircularPad2d ConstantPad1d ConstantPad2d Fold "
            "PixelShuffle PixelUnshuffle ReflectionPad1d ReflectionPad2d "
            "ReplicationPad1d ReplicationPad2d Unfold Upsample UpsamplingBilinear2d "
            "UpsamplingNearest2d ZeroPad1d ZeroPad2d"
        },
        "nn.layers.transformer": {
            "tinyreg.nn": "Transformer TransformerDecoder TransformerEncoder"
        },
        "nn.layers.transformer_layers": {
            "tinyreg.nn": "TransformerDecoderLayer TransformerEncoderLayer"
        },
        "nn.module": {"tinyreg.nn": "Module"},
        "nn.parameter": {
            "tinyreg.nn": "Buffer Parameter UninitializedParameter",
            "tinyreg._pickled": "_rebuild is_lazy",
        },
        "nn.state": {"tinyreg._pickled": "IncompatibleKeys StateDict"},
        "nn.utils.clip_grad": {
            "tinyreg.nn.utils": "clip_grad_norm_ clip_grad_value_ clip_grads_with_norm_ "
            "get_total_norm"
        },
        "nn.utils.convert_parameters": {
            "tinyreg.nn.utils": "parameters_to_vector vector_to_parameters"
        },
        "nn.utils.parametrizations": {
            "tinyreg.nn.utils.parametrizations": "spectral_norm weight_norm"
        },
        "nn.utils.parametrize": {
            "tinyreg.nn.utils.parametrize": "ParametrizationList is_parametrized "
            "register_parametrization remove_parametrizations"
        },
        "nn.utils.prune": {
            "tinyreg.nn.utils.prune": "_Masking custom_from_mask global_unstructured identity "
            "is_pruned l1_unstructured ln_structured random_structured "
            "random_unstructured remove"
        },
        "nn.utils.reparametrize": {
            "tinyreg._pickled": "_SpectralNorm _WeightNorm",
            "tinyreg.nn.utils": "remove_spectral_norm remove_weight_norm spectral_norm weight_norm",
        },
        "nn.utils.rnn": {
            "tinyreg.nn.utils.rnn": "PackedSequence checked_sizes pack_padded_sequence "
            "pack_sequence pad_packed_sequence pad_sequence "
            "unpack_sequence unpad_sequence"
        },
        "ops.access": {
            "tinyreg.Tensor": "backward detach_ register_hook requires_grad_ retain_grad",
            "tinyreg": "detach",
        },
        "ops.arithmetic": {
            "tinyreg": "addcdiv addcmul floor_divide fmod lerp remainder",
            "tinyreg.Tensor": "div mul pow",
        },
        "ops.arranging": {
            "tinyreg": "flip fliplr flipud repeat_interleave roll rot90 tile",
            "tinyreg.Tensor": "repeat unfold",
        },
        "ops.choices": {
            "tinyreg.Tensor": "clamp",
            "tinyreg": "clamp_max clamp_min fmax fmin heaviside masked_fill maximum minimum "
            "nan_to_num where",
        },
        "ops.comparisons": {
            "tinyreg": "allclose bitwise_and bitwise_left_shift bitwise_not bitwise_or "
            "bitwise_right_shift bitwise_xor eq equal ge gt isclose isfinite isinf "
            "isnan isneginf isposinf le logical_and logical_not logical_or logical_xor "
            "lt ne"
        },
        "ops.contractions": {"tinyreg": "cross einsum kron tensordot"},
        "ops.conversion": {
            "tinyreg": "BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor "
            "IntTensor LongTensor ShortTensor set_default_tensor_type",
            "tinyreg.Tensor": "cpu cuda item new numpy to tolist type_=type type_as",
            "tinyreg._pickled": "rebuild",
        },
        "ops.creation": {
            "tinyreg": "arange as_tensor empty empty_like eye from_numpy full full_like linspace "
            "logspace ones ones_like scalar_tensor tensor zeros zeros_like"
        },
        "ops.diagonals": {
            "tinyreg": "block_diag diag diag_embed diagonal trace tril tril_indices triu "
            "triu_indices",
            "tinyreg.Tensor": "fill_diagonal_",
        },
        "ops.distances": {"tinyreg": "cdist"},
        "ops.dtypes": {
            "tinyreg": "bool device dtype float16 float32 float64 get_default_dtype int16 int32 "
            "int64 int8 memory_format set_default_dtype uint8",
        },
        "ops.edits": {"tinyreg.Tensor": "copy_ fill_ resize_ resize_as_", "tinyreg": "zero_"},
        "ops.extremes": {
            "tinyreg._pickled": "Range Selection",
            "tinyreg": "all amax amin aminmax any argmax argmin max min",
        },
        "ops.factorizations": {"tinyreg._pickled": "LinAlgError svdvals"},
        "ops.fills": {
            "tinyreg.Tensor": "bernoulli_ exponential_ log_normal_ normal_ random_ uniform_"
        },
        "ops.gathering": {
            "tinyreg": "gather index_add index_copy index_fill index_select scatter scatter_add "
            "scatter_reduce take take_along_dim",
            "tinyreg.Tensor": "index_add_ index_copy_ index_fill_ scatter_ scatter_add_",
        },
        "ops.indexing": {
            "tinyreg": "index_put masked_scatter masked_select",
            "tinyreg.Tensor": "index_put_ masked_scatter_",
        },
        "ops.joining": {
            "tinyreg": "cat chunk split stack tensor_split unbind",
            "tinyreg.Tensor": "split_method=split",
        },
        "ops.linear": {"tinyreg.nn.functional": "linear"},
        "ops.norms": {"tinyreg": "dist norm renorm std std_mean var var_mean"},
        "ops.ordering": {
            "tinyreg": "argsort bucketize kthvalue median mode searchsorted sort topk"
        },
        "ops.pointwise": {
            "tinyreg.Tensor": "abs exp sqrt",
            "tinyreg": "ceil clone expm1 floor frac log log1p neg reciprocal relu round rsqrt sign "
            "square trunc",
            "tinyreg.nn.functional": "sigmoid tanh",
        },
        "ops.printing": {"tinyreg": "set_printoptions"},
        "ops.products": {
            "tinyreg": "addmm addmv baddbmm bmm dot inner mv outer",
            "tinyreg.Tensor": "matmul mm",
        },
        "ops.public": {"tinyreg": "abs add clamp div exp matmul mm mul pow sqrt sub"},
        "ops.queries": {
            "tinyreg": "can_cast finfo iinfo is_complex is_floating_point is_tensor numel "
            "promote_types result_type"
        },
        "ops.random": {
            "tinyreg": "bernoulli multinomial normal poisson rand rand_like randint randint_like "
            "randn randn_like randperm"
        },
        "ops.reductions": {
            "tinyreg": "count_nonzero mean nanmean nansum sum",
            "tinyreg.Tensor": "sum_to_size",
        },
        "ops.scans": {"tinyreg": "cummax cummin cumprod cumsum diff prod trapezoid"},
        "ops.shapes": {"tinyreg": "Size broadcast_shapes"},
        "ops.slicing": {
            "tinyreg": "argwhere narrow nonzero unravel_index",
            "tinyreg.Tensor": "select",
        },
        "ops.softmax": {"tinyreg": "log_softmax logsumexp softmax"},
        "ops.special": {
            "tinyreg": "digamma erf erfc erfinv exp2 lgamma log10 log2 logaddexp logit xlogy"
        },
        "ops.stacking": {
            "tinyreg": "atleast_1d atleast_2d atleast_3d cartesian_prod column_stack combinations "
            "dstack hstack meshgrid vstack"
        },
        "ops.statistics": {
            "tinyreg": "bincount corrcoef cov histc isin quantile unique unique_consecutive"
        },
        "ops.streams": {
            "tinyreg": "Generator get_rng_state initial_seed manual_seed seed set_rng_state"
        },
        "ops.trigonometry": {
            "tinyreg": "acos acosh asin asinh atan atan2 atanh cos cosh deg2rad hypot rad2deg sin "
            "sinh tan"
        },
        "ops.updates": {
            "tinyreg": "clamp_",
            "tinyreg.Tensor": "lerp_",
            "tinyreg.nn.functional": "relu_",
        },
        "ops.views": {
            "tinyreg": "broadcast_tensors broadcast_to flatten movedim permute ravel reshape "
            "squeeze t transpose unflatten unsqueeze",
            "tinyreg.Tensor": "contiguous expand expand_as reshape_as view view_as",
        },
        "optim.adam": {"tinyreg.optim": "Adam AdamW NAdam RAdam SparseAdam"},
        "optim.adaptive": {"tinyreg.optim": "Adadelta Adagrad Adamax RMSprop Rprop"},
        "optim.lbfgs": {"tinyreg.optim": "LBFGS"},
        "optim.lr_scheduler.base": {
            "tinyreg.optim.lr_scheduler": "ChainedScheduler LRScheduler SequentialLR"
        },
        "optim.lr_scheduler.cycles": {
            "tinyreg.optim.lr_scheduler": "CosineAnnealingWarmRestarts CyclicLR OneCycleLR"
        },
        "optim.lr_scheduler.decays": {
            "tinyreg.optim.lr_scheduler": "ConstantLR CosineAnnealingLR ExponentialLR LambdaLR "
            "LinearLR MultiStepLR MultiplicativeLR PolynomialLR "
            "StepLR"
        },
        "optim.lr_scheduler.plateau": {"tinyreg.optim.lr_scheduler": "ReduceLROnPlateau"},
        "optim.optimizer": {"tinyreg.optim": "Optimizer StepSize"},
        "optim.sgd": {"tinyreg.optim": "ASGD SGD"},
        "regularizers.activations": {
            "tinyreg.regularizers": "ActivationL1 ActivationL2 ActivationPenalty"
        },
        "regularizers.attachment": {"tinyreg.regularizers": "Attachment attach"},
        "regularizers.averaging": {"tinyreg.regularizers": "EMA SWA"},
        "regularizers.batches": {"tinyreg.regularizers": "Augment CutMix Mixup"},
        "regularizers.checking": {"tinyreg.regularizers": "CheckError check"},
        "regularizers.constraints": {
            "tinyreg.regularizers": "MagnitudePruning MaxNorm MaxSpectralNorm"
        },
        "regularizers.conventions": {"tinyreg.regularizers": "strength_from strength_to"},
        "regularizers.ensembles": {
            "tinyreg._pickled": "Spread Subnetworks",
            "tinyreg.regularizers": "classic_to_inverted inverted_to_classic monte_carlo "
            "subnetworks",
        },
        "regularizers.gradients": {"tinyreg.regularizers": "Adversarial InputGradientPenalty SAM"},
        "regularizers.hooks": {"tinyreg._pickled": "Transient"},
        "regularizers.noise": {
            "tinyreg.regularizers": "ChannelDropout DropConnect Dropout GaussianNoise "
            "StochasticDepth"
        },
        "regularizers.penalties": {"tinyreg.regularizers": "L1 L2 L2SP Orthogonality Penalty"},
        "regularizers.protocol": {
            "tinyreg.regularizers": "Batch Compose InactiveError Pass Regularizer"
        },
        "regularizers.settings": {"tinyreg.regularizers": "UpTo"},
        "regularizers.site": {"tinyreg.regularizers": "Site"},
        "regularizers.steps": {
            "tinyreg.regularizers": "ElasticNet GroupLasso ProximalL1 WeightDecay"
        },
        "regularizers.stopping": {"tinyreg.regularizers": "EarlyStopping"},
        "regularizers.targets": {"tinyreg.regularizers": "ConfidencePenalty LabelSmoothing"},
        "selection.budget": {"tinyreg._pickled": "Budget"},
        "selection.candidates": {"tinyreg.selection": "Candidate"},
        "selection.decomposition": {
            "tinyreg.selection": "Decomposition",
            "tinyreg": "bias_variance",
        },
        "selection.diagnosis": {"tinyreg.selection": "Diagnosis", "tinyreg": "diagnose"},
        "selection.folds": {"tinyreg._pickled": "Fold Splits"},
        "selection.runner": {"tinyreg._pickled": "Runner"},
        "selection.scores": {"tinyreg._pickled": "Score"},
        "selection.searching": {"tinyreg.selection": "Search", "tinyreg": "search"},
        "selection.selecting": {"tinyreg": "select"},
        "selection.space": {"tinyreg._pickled": "Space"},
        "selection.study": {"tinyreg.selection": "Result", "tinyreg": "Study"},
        "selection.sweeps": {"tinyreg.selection": "Path Sweep", "tinyreg": "learning_curve path"},
        "selection.trials": {"tinyreg._pickled": "Problem Trial _copy_of"},
        "selection.uncertainty": {"tinyreg._pickled": "HeldOut"},
        "serialization": {"tinyreg": "load save"},
        "sklearn.columns": {"tinyreg.sklearn": "Numbers Scale Style Terms"},
        "sklearn.encoding": {"tinyreg.sklearn": "Encoder Unencoded"},
        "sklearn.ensemble": {"tinyreg.sklearn": "Ensemble Member"},
        "sklearn.estimators": {"tinyreg.sklearn": "MLPClassifier MLPRegressor"},
        "sklearn.plans": {"tinyreg.sklearn": "Gates Plan"},
        "tape.team": {"tinyreg": "get_num_threads set_num_threads"},
        "training.arrays": {"tinyreg._pickled": "Converter"},
        "training.evaluation": {"tinyreg": "evaluate predict"},
        "training.fitting": {"tinyreg": "fit"},
        "training.history": {"tinyreg": "History"},
        "training.run": {"tinyreg": "DivergenceError"},
        "transforms.base": {"tinyreg.transforms": "Transform"},
        "transforms.boxes": {"tinyreg.transforms": "RandomErasing"},
        "transforms.containers": {"tinyreg.transforms": "Compose Lambda RandomApply"},
        "transforms.elastic": {"tinyreg.transforms": "ElasticTransform"},
        "transforms.filters": {"tinyreg.transforms": "GaussianBlur RandomResizedCrop Resize"},
        "transforms.interpolation": {"tinyreg.transforms": "InterpolationMode"},
        "transforms.text": {
            "tinyreg.transforms": "BackTranslation CodeSwitch RandomDeletion RandomSwap "
            "SynonymReplacement"
        },
        "transforms.values": {
            "tinyreg.transforms": "ColorJitter Grayscale Normalize PILToTensor ToPILImage ToTensor"
        },
        "transforms.warps": {"tinyreg.transforms": "RandomAffine RandomRotation"},
        "transforms.windows": {
            "tinyreg.transforms": "CenterCrop Pad RandomCrop RandomHorizontalFlip RandomShift "
            "RandomVerticalFlip"
        },
        "utils.data._utils.collate": {"tinyreg.utils.data": "default_collate default_convert"},
        "utils.data.dataloader": {"tinyreg.utils.data": "DataLoader get_worker_info"},
        "utils.data.dataset": {
            "tinyreg.utils.data": "ChainDataset ConcatDataset Dataset IterableDataset Subset "
            "TensorDataset random_split"
        },
        "utils.data.sampler": {
            "tinyreg.utils.data": "BatchSampler RandomSampler Sampler SequentialSampler "
            "SubsetRandomSampler WeightedRandomSampler"
        },
    },
    "0.1.0": {  # only where it differs from 0.2.0
        "distributions.discrete": {"tinyreg.distributions": "Categorical OneHotCategorical"},
        "linalg": {"tinyreg._pickled": "LinAlgError svdvals"},
        "nn.functional.activations": {
            "tinyreg.nn.functional": "glu gumbel_softmax log_softmax prelu softmax softmin"
        },
        "nn.functional.classification": {"tinyreg.nn.functional": "kl_div"},
        "nn.functional.spatial": {"tinyreg.nn.functional": "pixel_shuffle pixel_unshuffle"},
        "nn.layers.normalization": {
            "tinyreg._pickled": "BatchNorm _InstanceNorm",
            "tinyreg.nn": "BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm1d InstanceNorm2d "
            "InstanceNorm3d LazyBatchNorm1d LazyBatchNorm2d SyncBatchNorm",
        },
        "nn.layers.recurrent": {"tinyreg.nn": "GRUCell LSTMCell RNNCell RNNCellBase"},
        "nn.layers.transformer": {"tinyreg.nn": "TransformerDecoderLayer TransformerEncoderLayer"},
        "ops.arranging": {
            "tinyreg": "atleast_1d atleast_2d atleast_3d cartesian_prod column_stack combinations "
            "dstack hstack meshgrid vstack"
        },
        "ops.edits": {
            "tinyreg": "clamp_",
            "tinyreg.Tensor": "lerp_",
            "tinyreg.nn.functional": "relu_",
        },
        "ops.indexing": {"tinyreg": "index_fill index_select"},
        "ops.norms": {"tinyreg": "cdist"},
        "ops.ordering": {"tinyreg": "quantile"},
        "ops.random": {
            "tinyreg.Tensor": "bernoulli_ exponential_ log_normal_ normal_ random_ uniform_"
        },
        "ops.shapes": {
            "tinyreg": "broadcast_tensors broadcast_to flatten movedim permute ravel reshape "
            "squeeze t transpose unflatten unsqueeze",
            "tinyreg.Tensor": "contiguous expand expand_as reshape_as view view_as",
        },
        "ops.special": {
            "tinyreg": "acos acosh asin asinh atan atan2 atanh cos cosh deg2rad hypot rad2deg sin "
            "sinh tan"
        },
        "optim.plain": {"tinyreg.optim": "ASGD SparseAdam"},
        "regularizers.protocol": {"tinyreg.regularizers": "UpTo"},
        "sklearn.encoding": {"tinyreg.sklearn": "Numbers Style Terms unencoded=Unencoded"},
        "transforms.warps": {"tinyreg.transforms": "ElasticTransform"},
    },
}
