"""Every number that steers a fit, with its reason. `python inference/ablation.py` measures what the heuristics earn."""

# fmt: off

import math
from collections.abc import Sequence

# Reading the data, in entries
MEMORY_BLOCK = 1 << 18  # stays in cache between its conversion and its use
DISK_BLOCK = 1 << 22  # makes reads few
LARGEST_SLAB = 1 << 24  # of whole chunks: past it, better to read a chunk again than to swell
SMALL_TENSOR = 1 << 20  # below it, a copy is free and a second BLAS thread is not
THREADED_LENGTH = 256  # products along shorter modes are too small to share between threads
FEW_SAMPLES = 32  # with fewer, one sample is a good part of the data
SLAB_SHARE = 1 / 8  # a contraction that keeps more of a sample saves no memory
NARROWEST_PADDING = 8  # of a rank on a device: most fits then compile each pass once
WEIGHTED_COPIES, GAPPY_SAMPLE_COPIES = 9, 6  # of the data: with gaps, the peaks of BTD and of PTA are 6
GAMMA_COPIES, LINEARISED_COPIES = 15, 35  # the peaks with levels or tails, and with weights that follow the fit
MOST_ENTRIES = 1e12  # each pass over more takes hours
SHORTEST_FIBRE = 4  # a shorter run of zeros is often chance
RARE_ZEROS = 0.02  # past this share, zeros are part of the data: counts, say

# Spectra
RESOLUTION = 1e-11  # energies are differences of sums of squares, so a smaller share of the total is rounding
NULL_SHARE = 1e-13  # of the total: what eigenvalues resolve
TRACY_WIDOM_QUANTILE = 2.4  # exceeded by noise about once in 200 times
VARIANCE_DOUBT = 8  # over its degrees of freedom: how far a log noise variance from few of them may fall short
NOISE_DOF_SHARE, AMPLE_NOISE_DOF = 1 / 16, 100  # the lesser must be left to judge a component by
LARGEST_EXACT = 400  # past this side, a full factorisation costs far more than reading the matrix
KRYLOV_WIDTH = 12  # covers the usual number of terms, and BLAS is no faster on fewer
DATA_KRYLOV_STEPS, MAP_KRYLOV_STEPS = 4, 6  # a step reads the data, whose gap is wide, or a map, whose gap is not
GRAM_SLICES, GRAM_SLICES_PER_PIXEL = 256, 4  # past either, Krylov passes cost less than the Gram matrix
SPARE_DIRECTIONS = 2  # kept beyond the noise edge, where a faint term may lie
MOSTLY = 0.9  # "nearly all", in tests that a stray few must not decide

# The size and the work of a BTD
MOST_TERMS, MOST_COLUMNS = 64, 600  # a sweep's cost is quadratic in the one under gaps, and cubic in the other
NEARLY_FULL = 0.9  # of the columns: pruning leaves a fit that met the limit a few short of it
BASE_WORK = 5e10  # operations, a few seconds: small real data converges within it
WORK_PER_ENTRY, WORK_PER_ENTRY_WITH_GAPS, WORK_PER_ROBUST_ENTRY = 5e3, 1.2e4, 5e4  # ample for simulated data
TRIAL_SHARE, FRESH_SHARE = 0.35, 0.2  # of that work: enough to rank noise models, from a rival's fit or from nothing
WINNER_SHARE = 1.0  # for the chosen noise model to go on
FINAL_SHARE = 0.15  # the last sweeps start near their optimum
ROUGH_SHARE, ROUND_SHARE = 0.03, 0.2  # so that no round spends all on weights that will change
CHEAP_ROW_WORK = 2e8  # (I + J) N^3 for a covariance in each row: below it, sharing one saves little
MOST_ROW_WORK, ROW_WORK_PER_ENTRY = 3e9, 500  # past both, those covariances would take minutes
EVENNESS = 0.2  # rows whose counts differ by less lose little from sharing a covariance
COORDINATE_COST = 2e6  # Python's overhead for each non-negative column

# Sweeps and pruning
SEARCH_TOLERANCE = 2e-4  # nats a parameter: far below what a column is worth
SEARCH_SWEEPS = 60  # a trial that is still moving then is picked up by the next
CONSTRAINED_SWEEPS = 400  # without rotation, non-negative factors converge slowly
CATCH_UP_SWEEPS = 15  # gains shrink, so a trial that needs more at its present pace has lost
OVERSHOOT = 0.1  # momentum that gains less of the last gain has overshot, which must not pass for convergence
DYING = 0.5  # of the smallest share that a fixed point can have: such a column is on its way to zero
GAP = 1.4  # where a term's singular values run down to the noise, one more is likely; after a drop from this, not
STRICT_QUANTILE = 4.0  # so it must then pass what noise gives about once in 5000 times
SCALE_CYCLES, SCALE_TOLERANCE = 8, 0.01  # of `tol`: the scales lie in a long valley, where small steps add up
COORDINATE_PASSES = 2  # over non-negative columns: a second reuses the equations, which cost more than it does
MODE_SWEEPS = 10  # the mode lies within a few sds of the mean
PAPER_START, PAPER_SWEEPS = 10, 500  # terms and columns in each, as in the paper; and a cap that it does not give
PAPER_TOLERANCE = 0.01  # of `tol`, which makes the default a relative change of 1e-6 in the residual
NEGLIGIBLE_ENERGY = 1e-4  # of the data's: the paper gives no threshold, and dead columns lie far below this

# Starts
SMALL_SIDE = 48  # maps no larger than this are not worth shrinking before they are unmixed
SPARE_SIDE, FADING_SIDE = 4, 3  # directions added to those above the noise after a gap; their multiple without one
CLEAR_OF_EDGE = 1.5  # squared singular values this far above the noise edge leave a gap
UNMIXING_WORK = 4e8  # R^2 side^3 for each level: about as much as the sweeps that follow
FIRST_LEVEL = 0.3  # of a typical squared singular value: the contrast is then smooth, with one minimum
REHEATING = 100  # times the noise's level: enough to loosen a fitted mixture, but not to lose it
COOLING, FEWEST_COOLING_STEPS = 0.4, 4  # faster cooling freezes the mixtures in a wrong place
MOST_REWEIGHTINGS, UNMIXING_TOLERANCE = 8, 0.008  # at each level; 1 - cosine, in levels over squared singular values
UNDERCOOLING = 1 / 30  # a noise level read from mixed maps is far too high
NOISE_STILL_FALLING = 0.5  # a smaller fall in it is sampling error
PENCIL_TRIES, LARGEST_PENCIL = 3, 64  # a random pencil may be ill-conditioned, and a large one always is
PENCIL_SWEEPS = 4  # rank-one terms need only settle enough to be merged
NEW_COLUMN_VARIANCE = 4  # noise variances: a column that the user demands must start where it can grow
START_FLOOR, NMF_FLOOR = 1e-3, 1e-4  # of the largest entry: a column of exact zeros could never recover
NMF_COLUMN_STEPS, NMF_PASSES = 800, (10, 200)  # keeps the non-negative start cheaper than the sweeps after it

# Moves
WORTHWHILE = 0.5  # nats: a smaller gain is unfinished convergence
PATIENCE = 2  # a kind of move that fails this often in a row seldom wins later
MOVE_TRIES = 2  # proposals of each kind, likeliest first: later ones seldom win
MOST_LOOSENED = 3  # columns: sweeps cannot sort out more that start from one vector
NEW_TERM_EDGE = 0.9  # of the noise's best rank-one part, which power steps fall a little short of
POWER_STEPS = (6, 1, 1, 1, 1)  # on a and b for each step on c, which starts near its answer
PARALLEL = 0.7  # cosine: vectors further apart are never one term's
SURE_MERGE, PLAUSIBLE_MERGE = 2, 30  # loss of fit over evidence saved; sweeps win back much of the loss
TERM_CHARGE = 10  # nats that a term costs beyond its vector's entries
SHARED_COSINE = 0.6, 0.9  # a direction is in two terms from halfway between chance and 1, within these bounds
ALSO_SHARED = (0.99, 10)  # so is another, above the first less the second times the best one's shortfall
ROOMY = 1.5  # of a map's side: spaces whose ranks add up to more meet anyway

# Rounds, under gaps or weights
MOST_ROUNDS, ROUND_SWEEPS = 40, 10  # weights settle in a few sweeps, and work runs out before the rounds do
STILL_ROUGH = 0.1  # nats an entry: a round that gains more has changed the weights, so the next starts afresh
SAME_OPTIMUM = 0.05  # nats a parameter: at the same ranks, a smaller gain is only more sweeps
OVERGROWN = 128  # columns: a few weighted sweeps of more would use up a trial's work
FAINT_GAIN = 0.1  # of a whitened row: noise that is magnified less does no harm
FIRST_TERMS, FIRST_COLUMNS = 8, 32  # a rough fit may hold a typical problem whole

# Noise
FIRST_DOF = 3.0  # heavy enough to discount outliers in the first sweep
LEVEL_DOF_RANGE = (0.01, 1e6)  # from levels many decades apart to levels that are all alike
TAIL_DOF_RANGE = (1.0, 1e3)  # under 1, a fit could pass through a minority of entries and ignore the rest
LARGEST_LOG_STEP = 1.0  # in a dof, whose objective is far from quadratic
QUIETEST_LEVEL = 1e-6  # of the median variance: a constant slice would have infinite precision
DECISIVE = 5.0  # nats by which a noise model must beat a simpler one: odds of 150 to 1
EXACT_PRECISION = 1e8  # a fit this close leaves no noise for the evidence to judge
SAMPLE_ENTRIES, FEWEST_FIBRES = 200_000, 16  # of the residuals: enough to see any departure that matters
SIGMAS, CHI_SQUARED_SKEW = 4.0, 6  # clean data should almost never pay for a second search
SMALLEST_SPREAD = 0.06  # of the log noise levels: less changes no answer
LOWEST_TREND = 0.2  # of the mean level: a line through a convex trend dips too low
SMALLEST_KURTOSIS = 0.4  # nor does this, however significant a large tensor makes it
PLAIN_SPREAD = 2.0  # between the log variances of quiet and noisy slices: a Gaussian fit would then run to its limit
FEWEST_REGRESSORS = 6  # fewer slices cannot predict each other's signal
LOCAL_SHARE, SHORTEST_AXIS = 0.7, 6  # of a column's energy in one entry, which on a shorter axis is chance
HIGH_MAP_RANK = 1 / 6  # of its side: a slice's noise takes at least this many columns
QUIET_RULE = 10  # times the weight where the signal is: up to this, quiet places cost an object little
CLEAR_SHARE = 0.9  # of a column's energy in its mean: the weakest of real data has less
FLOOR_LEAD = 1.5  # standard errors: a floor throws information away, so a tie goes against it
WORST_MISS = 10  # noise sds: no one entry may decide between two fits
HELD_OUT_SHARE, FORGETTING_SWEEPS = 0.1, 10  # few enough to leave a fit much as it was; enough to undo their pull
CROWD = 3  # columns that live in one row, which chance does not give
FASTEST_FALL = 0.125  # of a coefficient of the variance in one step, which may overshoot to zero
CONCENTRATIONS = (0.01, 1e7)  # from counts that are nearly all in a few entries to Poisson's
MOST_COUNTS = 1e8  # past this, log-probabilities cancel to rounding, and soon any number looks whole
LEAST_DISPERSION = 0.3  # variance over mean: a white fit of Poisson counts absorbs some of theirs, but not more
LEAST_INFORMATION = 1e-9  # of an entry's: its target is its score over this
FARTHEST_BEYOND, FARTHEST_SHORT = 8, 1e3  # sds from a limit: past them the hazard underflows, or cancels
QUADRATURE_NODES = 5  # within 1% for log-odds of sd 2
CURVATURE_MEMORY = 0.5  # of an entry's last information: enough to keep Newton's method from overshooting
LONGEST_STEP = 30.0  # in log-odds: where the curvature has vanished, Newton's step has no bound
LINK_CORNER = 1e-3  # of the data's RMS: far below what the data can tell of a rate

# Ties
GLANCE = 1000  # values, in which any pile that matters shows
SMALLEST_PILE = 5  # equal values, and times those beside them: fewer are chance
TIED_SHARE = 0.1  # of the entries: fewer ties cannot make a density collapse
REFUSED_TIES = 0.375  # past this share, Student-t noise collapses on them
NEIGHBOUR_SHARE = 0.04  # of the other entries, in the value beside the commonest: more, and both are steps of a scale
NOISELESS = 0.1  # of the other entries' squared residuals: clipped values leave several times more
CUT_OFF_SHARE = 0.005  # of the entries: a last step that holds more has gathered what lay beyond

# Local terms
WILD = 5.0  # noise sds, which normal noise gives once in two million entries
MOST_WILD_PIXELS, MOST_SEEDS = 4000, 200  # looked at, and tried as a term: the wildest do the most harm
ALIKE = 0.7  # squared cosine: pixels of one term agree at least this well wherever they are wild
FEWEST_REPEATED = 4  # wild values in a pixel: fewer often coincide among scattered outliers
PREDICTED = 10.0  # nats: odds that a few hundred seeds of noise do not reach

# The path
PATH_STEP_DB = 2.0  # a column or two appear in each step
CLEAR_PLATEAU_DB = 15.0  # misfit seldom leaves a gap of 10 between its columns, and true terms mostly one of 20
SHORTEST_STAY_DB = 4.0  # for each structure in a run with one number of terms: ranks that never settle are no plateau
CROWD_TERMS, CROWD_DB = 4, 5.0  # true terms seldom come so many at once, after a longer pause
WHOLE_PATH_WORK = 1e11  # for `path()`, a few seconds: it seldom needs more to reach the noise
LOUD_TERMS_DB = -5.0  # where nothing lasts, terms must outlast noise of a third of the data's mean square
LOUDEST_MEAN = 10.0  # squared, in variances: a larger one is an offset, and counts for ever less in that mean square
ABOVE_MISFIT_DB = 6.0  # correlated noise gives columns of its own up to about this far above its variance
PATH_SHARE = 0.5  # of the search's work: plateaus lie at the cheap, coarse end

# The remainder
CORRELATED = 5.0  # standard errors, which clean data passes about once in a million fits
MANY_COLUMNS = 16  # true terms that fade into the noise seldom have so many smooth ones
MANY_WEAK_TERMS = 5  # nor does a mixture have so many traces, all far beneath its main terms
SMOOTH_COLUMNS = 1.5  # a column's mean lag-one correlation, in standard errors: chance gives 0.4, give or take 0.2
INDUCED_MARGIN = 3.0  # on a sum over columns that treats them as orthogonal
WIDE_RANGE_DB, FEWEST_FAINT = 20.0, 3  # above the floor, where a plateau has room; and columns within GAP of it
REMAINDER_COPIES = 40  # of the data, at the peak
REMAINDER_SHARE = 10.0  # of the search's work: ample for every round that gains
ROUND_ROTATIONS = 12  # what a round costs beside kriging and sweeps
TERM_SWEEPS, LAST_SWEEPS = 2, 3  # in a round, whose covariance will change; and under the finished remainder
LEAST_NOISE_SHARE = 0.1  # of the degrees of freedom: with less, kriging slows, and nothing can tell the difference
ABSORBING_SHARE = 0.05  # parameters for each entry: fewer take too little of the field to pay for counting it
LONG_AXIS = 512  # past it, a free covariance costs more than all else, and has few fibres to learn from
ENTRIES_PER_FIBRE = 2  # nor may an axis be longer than this many times its fibres, whose chance patterns it would learn
STATIONARY_ROUNDS, MOST_FIELD_ROUNDS = 3, 40  # a spectrum settles in a few steps, and a free covariance in about ten
FIELD_TOLERANCE = 1e-3  # nats an entry: smaller gains no longer change a prediction
FIELD_HELD_OUT, FIELD_PATIENCE = 0.05, 2  # of gappy data, to stop by; and the rounds in which they may get no better
SIGNAL_AMPLITUDE = 0.5  # the power of the noise's sd that a remainder follows: scatter takes none, and misfit all
LEAST_NUGGET = 1e-5  # of the residual's variance: below it, single precision no longer resolves the noise
FIRST_NUGGET = 0.2  # of the same, at least: with less, a poor first covariance is slow to krige
FREE_STEP = 0.7  # of Fisher scoring's: the whole of it can fall into a cycle
STALLED, STALLED_AFTER = 0.95, 8  # of the last step's gain, and rounds: it is then cycling, so the steps are halved
KNOT_RATIO = 2.0  # between the frequencies at which a spectrum may bend
SPECTRUM_DAMPING = 4.0  # observations' worth, so that a frequency of which the data say nothing stays put
VARIANCE_STEPS = (-0.85, 100.0)  # relative: Fisher scoring may overshoot to a negative variance
FAINTEST_DIRECTION, FAINTEST_FIELD = 1e-9, 1e-12  # of an axis's largest variance, and of the residual's
KRIGING_GAIN, FINAL_KRIGING_GAIN = 2e-5, 1e-6  # nats an entry in a step; a round starts from the last one's answer
MOST_KRIGING_STEPS = 200  # about ten times the usual
NUGGET_STEPS = 6  # each moves it by up to a factor of 7
PROBED_ENTRIES, PROBES = 5e5, (1, 4)  # so many entries make the probes' own noise small beside the data's
ALIKE_ROWS = 0.5  # a factor's mean squared step over its mean square, which is 2 for independent rows
ROW_ROUNDS = 8  # a small field, whose spectrum may be very steep
WIDE_HOLE, HOLE_ROUNDS = 4, 6  # pixels on a side, which scattered gaps seldom reach; enough to settle a spectrum
FEWEST_MISSES = 8  # a kind of gap with fewer leans on the others

# Error bars
RESPONSE_WORK, RESPONSE_DRAWS, RESPONSE_STEPS = 3e10, (8, 48), (20, 60)  # linear response within about a second
RESPONSE_TOLERANCE = 1e-3  # far below the sampling error of its draws
COUPLING_WORK, COUPLING_DEGREE = 3e10, 40  # a few seconds; and enough for terms whose vectors have a cosine of 0.99
LEAST_COUPLING_DEGREE = 6  # a shorter series errs by more than it puts right
LEAST_CURVATURE = 0.25  # of the weights' sum: the sandwich's bread may near zero under very heavy tails
TAIL_EFFICIENCY = 0.5  # the dof is estimated too, which takes about half the information on the scale
MEDIAN_EFFICIENCY = 0.25  # of a median of squares beside their mean, with room for heavy tails
NEW_SLICE_SWEEPS, NEW_SLICE_TOLERANCE = 200, 1e-7  # they are cheap, and results should not depend on the batch
FALSE_ALARMS = 1e-3  # a monitored stream of slices should seldom cry wolf
SMALLEST_EXCESS = 1.1  # noise levels drift by a few percent between real measurements
FULL_MAP = 0.7  # parameters for each pixel seen: with more, a map's holes can take almost any value

# Terms that are not determined
SAME_TERM = 0.95  # the congruence at which the field takes two terms to be the same
UNDETERMINED = 1 - SAME_TERM**2  # of a term's energy, in doubt beyond its noise
NOTABLE_DOUBT = 0.01  # of the same: less would change no reading of a term, wherever it came from
UNRESISTED = 1e3  # times its noise: a notable doubt so large is bounded by the prior, and not by the data
CANCELLING = -0.85  # the congruence of two terms, at which chemometrics calls a fit degenerate
FLAT_DRAWS, FLAT_STEPS, FLAT_TOLERANCE = 4, (20, 200), 1e-8  # one might miss a term; what is left must be only the flat
FARTHEST_CHANGE = 1e3  # times a term's size: a null direction then moves one that is 60 dB stronger too
RIVAL_DRAWS, RIVAL_WORK = (2, 8), 3e10  # replicates, as the work of a few seconds allows
RIVAL_SIGMAS = 2.0  # of Vuong's statistic, within which new noise could reverse the evidence
RIVAL_EXCESS = 3.0  # times the stated variance: so few replicates of a sound fit seldom give more

# PTA
PTA_NOISE_FLOOR = 1e-13  # of the variance: noiseless data has no finite likelihood, and float32 rounds just below
ROUNDING_PER_ENTRY = 1e-13  # of the energy: rounding in a smaller difference of energies would show in -2 log L
FAINT_EIGENVALUE = 1e-10  # of the largest: below it, an eigenvalue of a scatter has few digits left
REVIVAL_ROUNDS = 8  # strengths above the noise settle in a few
FADED = 1e-20  # a column that the data does not support fades to this strength, and keeps its direction
FAINTEST_START = 0.05  # of the noise: multiplicative steps cannot raise a strength from zero
LEAST_BIC_PRICE = 3.0  # with few fibres, log N would charge less than AIC does
CROWDING = 1.0  # times AICc's small-sample term, without which a fit interpolates sparse data
PTA_WORK_PER_ENTRY, PTA_LEAST_WORK = 1.5e4, 2e10  # data that is not low rank converges slowly, so work is bounded
PTA_SWEEPS, PTA_TRIAL_SWEEPS, PTA_FINAL_SWEEPS = 3000, 60, 500  # on small data, overhead and not work takes the time
PTA_LEAST_GAIN, PTA_GAIN_PER_PARAMETER = 0.3, 1e-3  # in -2 log L, where sampling error is worth 1 a parameter
PTA_CHEAP_SWEEP, PTA_POLISH = 3e7, 30  # cheap sweeps go on to a tolerance this many times finer
PTA_CATCH_UP_SWEEPS = 8  # a move is dropped if this many more at the last gain would not pay for it
PTA_STRENGTH_ROUNDS, DECOUPLED_STRENGTH_ROUNDS = 2, 100  # between sweeps; and once, to convergence
PTA_COMPRESSIONS = 12  # each about doubles the ranks within reach
PTA_OUTSIDE_GAIN = 10  # tolerances: a smaller gain outside the subspace is not worth a pass
PTA_LEAST_SPARE, PTA_SPARE_SHARE = 3, 0.25  # directions of the subspace into which ranks can grow
DECOUPLED_SWEEPS, DECOUPLED_TOLERANCE = 20, 1e-4  # alternating projections settle in a few
FULL_RANK_NOISE = 0.1  # only a start, for when nothing is left outside the core
NEGLIGIBLE_LOSS = 1e-3  # of the variance that may be lost: no mode needs the directions that hold the last of it
CURVE_SPARE_RANKS, CURVE_ROUNDS = 8, 20  # enough past the fitted rank to show a criterion rising
ROUGH_GAIN, MOST_DOUBLINGS = 3e-3, 20  # in -2 log L an entry, so the noise is that close; enough for any rank
GROWTH = 2  # of the ranks in a round: more columns would go to errors in the gaps and the levels
LEVEL_ROUNDS = 4  # of a search and the levels in turn: the ranks nearly always repeat by the second
ABSORBED = 0.25  # of a row's observations: with fewer left in its residuals, loud noise would not show there
LEAST_ROW_DOF, LEAST_SPREAD, SPREAD_STEPS = 1.0, 0.01, 20  # keep the levels' prior proper, and let its EM settle
LEVEL_RANGE = 1e-40  # between noise variances along a mode: wider than any units, and safe to multiply
QUIETEST_ROW = 1e-4  # of the typical noise variance: beyond real instruments, and short of a Heywood case
PTA_ROUND_SHARE = 0.05  # of the work, for each fit before the last: it starts near its best, and then gains slowly
VAGUE_SHARE = 1e-3  # of the squared error: the most that the default prior on the noise may add to it
CHANCE_PADDING = 0.1  # of the fibres of zeros: if stray zeros would line up in more, they are not padding
CORE_STEPS, CORE_REDUCTION = 40, 0.01  # conjugate gradients within EM need only make progress
NEW_CORE_STEPS, NEW_CORE_TOLERANCE = 2000, 1e-10  # a core that needs more is ill-conditioned, and is solved directly
SHORT_MODE = 128  # up to this length a scatter matrix is cheap, however few the fibres
LARGEST_SCATTER, LARGEST_CORE_GRAM = 8192, 2048  # sides whose eigenvectors take a minute, and a second
SMALLEST_COMPRESSED, COMPRESSED_SHARE, LARGEST_COMPRESSED_BYTES = 1 << 16, 0.25, 1 << 28  # else a copy saves little
LARGEST_DENSE_CORE = 4096  # with gaps, each sample needs a square matrix of the core's size
LARGEST_DIRECT_CORE = 256  # above this, means alone are cheaper by conjugate gradients
EXACT_LIKELIHOOD_WORK = 2e10  # with gaps, samples times the core's size cubed: about a second
HIGH_RANK = 0.75  # a core with this share of a sample's entries is no reduction worth the name
MISFIT_KURTOSIS = 0.1  # of the residuals: on data from the model, errors in the loadings seldom give more
LOUD_NOISE_DB = -3.0  # half the variance: what outlasts it explains more than average, as in Kaiser's rule
LONG_PLATEAU_DB = 10.0  # a tenfold range of noise variances: misfit, and a fading spectrum, change well within it
LOG_PRIOR_PRECISION = 1.0  # bounds a log strength that the data does not inform
MOST_INFLATION, LEAST_LENGTH = 2.5, 0.1  # bound two first-order corrections where they break down

# Unmixing and time signals
PURE_SHARE, PURE_BLURS = 0.85, 4.0  # a pure pixel owes this much to one material, and the rest is within these blurs
AMOUNT_BLURS = 2.0  # what one more amount in a pixel must explain: two nats, about what it takes to state it
CLIFF = 3.0  # from one principal axis to the next: the variations of materials fade more gently
PEAK_SIGMAS = 4.0  # of a peak in the pixels' density above its pass: the highest of many chance ones stays below
OUTSIDE_SIGMAS = 4.0  # of a crowd's own scatter: variation does not move a material's typical pixel this far
LEAST_SCATTER = 0.015  # radians: light that bounces between materials bends even the tightest crowd by 2 or 3 of these
RARE_BLURS = 10  # for a few pixels to be a material: the tails of real materials reach 5 to 9
FEWEST_PIXELS = 5  # alike, to be a material: fewer may be one fault
LONE_SHARE = 0.2  # a pixel that holds this much of some direction's energy is a fault, not a material
LONE_LEVERAGE = 20  # times the mean: in a tiny scene every pixel holds much
DARKNESS = 0.3  # of the RMS brightness: dividing by brightness alone would magnify dark pixels' noise into corners
CROWDED_FACE = 2  # times as many pixels on a face as just inside it: more than an even spread gives
NEGATIVE_DIP = 0.2  # of a spectrum's length: what noise or calibration could explain
SPIKE_HEIGHT = 2  # times the bright pixels' level: no real step between neighbours is this high
SPIKE_OVER_NOISE = 10  # times the median step between bands, 7 sds: in a dark scene, that level is only noise
SCREENING_ROUNDS = 3  # masking a fault uncovers a lesser one
FALSE_LINE = 1e-6  # the chance that stray spikes gather in one band, as the lines of particles do
LINE_SKEWNESS = 2  # of a band's residual: that of exponential noise, which photon noise and speckle stay below
EXPLAINED_NOISE = 0.25  # of a band's fitted noise variance: if less is left after the detail, it was signal
DARK_SIGMAS = 4.0  # past the usual length of a pixel of noise: none in a scene's background goes further
CROWD_PIXELS, CONE_PIXELS, CONE_STEPS = 10_000, 5_000, 100  # crowds and edges are known before these
MOST_COUNTED, SPARE_TERMS = 12, 4  # a real material varies, and the fit needs room for that
FALSE_SPLIT = 1e-6  # the chance that noise alone turns two parts of one source far enough apart
USUAL_WINDOW, LONGEST_WINDOW = 128, 1024  # lags: room for dozens of sinusoids, at a cost that is their square
SIGNAL_LAGS = 0.6  # of a window's singular values: the rest are taken for noise
SPREAD_MARGIN = 1.1  # on a bound for the Hankel matrix of noise that is only approximate
FEWEST_SHIFTS = 768  # windows: more say nothing new of a source's shapes


# A sweep's cost in floating-point operations, with Python's overhead and memory traffic converted, as fitted to timings
def sweep_cost(I: int, J: int, K: int, R: int, N: int) -> float:
    return 1e7 + 2e6 * R + I * J * (K * (4 * R + 40) + 6 * N) + 12 * (I + J) * N**2 + 25 * N**3


def weighting_cost(I: int, J: int, K: int, R: int) -> float:
    return 1e6 * R**2 + I * J * (K * (3 * R**2 + 100) + 150 * R**2)


def row_covariance_cost(I: int, J: int, N: int) -> float:
    return N**2 * (3 * I * J + (I + J) * (12 * N + 600))


def piece_cost(site_shape: Sequence[int]) -> float:
    return 5e6 + 500 * math.prod(site_shape)


def rotation_cost(shape: Sequence[int]) -> float:
    return 1e6 + math.prod(shape) * (sum(min(size, LONG_AXIS) for size in shape) + 60)
