ridge_test(ridge_hub)
