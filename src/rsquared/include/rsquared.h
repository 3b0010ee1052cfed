/* rsquared's kernels for C and C++.
 *
 * There is no library to link. The functions are compiled inside a Python process, and last as
 * long as it does. Take the table's address from rsquared.capi.table(), or in an extension
 * module call PyCapsule_Import(RSQUARED_CAPSULE, 0) after importing rsquared.capi.
 *
 * The functions allocate nothing and need no GIL. Any number of threads may call them, as long as
 * no thread uses a state while another changes it. A call that fails changes no state.
 */
#ifndef RSQUARED_H
#define RSQUARED_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RSQUARED_CAPSULE "rsquared.capi.capsule"
/* Later versions only add to the end of the table, so accept any version from this one up. */
#define RSQUARED_API_VERSION 1

typedef int32_t rsquared_status;
enum {
    RSQUARED_OK = 0,
    RSQUARED_BAD_ARGUMENT = 1, /* a null pointer, or a negative length or number of features */
    RSQUARED_BAD_WEIGHT = 2,   /* negative or not finite, or their sum is not finite */
    RSQUARED_NOT_FINITE = 3,   /* NaN, infinity, or a sum of squares that overflows */
    RSQUARED_UNDERFLOW = 4,    /* the target's sum of squares is below 1e-280, but not 0 */
    RSQUARED_UNDEFINED = 5     /* fewer than two rows, or a constant target */
};

/* All zeros is the state of no rows: rsquared_state state = {{0}}; */
typedef struct {
    double words[20];
} rsquared_state;

/* The members of rsquared.Scores. One that the rows do not define is NaN. */
typedef struct {
    double n, sse, sst, r2, mse, rmse, mae, bias;
    double explained_variance, pearson_r, ccc, kge;
    double adjusted_r2;
} rsquared_scores;

typedef struct {
    int64_t version;

    /* R² of n rows. Unless the status is OK, it is NaN, or -infinity for a constant target. */
    rsquared_status (*score_f64)(const double *y, const double *p, int64_t n, double *r2);
    rsquared_status (*score_f32)(const float *y, const float *p, int64_t n, double *r2);

    /* Add n rows to a state. The weights may be NULL. */
    rsquared_status (*update_f64)(rsquared_state *state, const double *y, const double *p,
                                  const double *weights, int64_t n);
    rsquared_status (*update_f32)(rsquared_state *state, const float *y, const float *p,
                                  const float *weights, int64_t n);

    /* Add the rows of `other` to `state`. States from float and double rows are alike. */
    rsquared_status (*merge)(rsquared_state *state, const rsquared_state *other);

    /* Every metric. The status is that of R². Only adjusted_r2 depends on n_features. */
    rsquared_status (*read)(const rsquared_state *state, int64_t n_features,
                            rsquared_scores *scores);
} rsquared_api;

#ifdef __cplusplus
}
#endif

#endif
