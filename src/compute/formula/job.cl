// A kernel of `geometry_`, `params_` and buffers, which runs alone or as the jobs of a batch (device/stream/batcher.h).
// It is a JOB_KERNEL, and starts with OPEN_JOB. After that group_id() counts within its job.

#define JOB_KERNEL(kind, name) OUTLINED(kind, name, PARAMETERS, ARGUMENTS)
#undef group_id

#if JOBS == 1
#define PARAMETERS BUFFERS Geometry geometry_, SCRATCH Params params_
#define OPEN_JOB
#define group_id() launch_group()
#else
typedef struct {
  Geometry geometry;
  Params params;
} Job;

typedef struct {
  int of[JOBS];
} FirstGroups;

#define PARAMETERS global const Job* restrict jobs_, FirstGroups first_groups_ ALL_BUFFERS
#define TAKE_JOB(j, buffers)                                                 \
  if (launch_group_ >= first_groups_.of[j]) {                                \
    job_ = jobs_ + j, group_ = launch_group_ - first_groups_.of[j], buffers; \
  }
#define FIND_JOB                            \
  const int launch_group_ = launch_group(); \
  int group_ = launch_group_;               \
  global const Job* job_ = jobs_;           \
  CHOOSE_BUFFERS
#define group_id() group_

#if CPU_STYLE
#define OPEN_JOB                             \
  FIND_JOB                                   \
  const Geometry geometry_ = job_->geometry; \
  const Params params_ = job_->params;
#else
#define OPEN_JOB FIND_JOB
#define geometry_ job_->geometry
#define params_ job_->params
#endif
#endif
