ridge_test(test_backends ridge_tune)
